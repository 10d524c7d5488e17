// Plans a walk over strided operands of one shape: the fewest axes, and packs where all allow them.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <span>

#include "retape/core/layout.hpp"
#include "retape/cuda/launch.hpp"
#include "retape/kernels/walk.cuh"

namespace retape::detail::gpu {

struct WalkOperand {
  const void* first;  ///< null if the operand is not accessed
  std::size_t element_bytes;
  Strides strides;
};

template <class T>
T* first_of(const Strided<T>& array) {
  return array.data != nullptr ? array.data + array.layout.offset : nullptr;
}

template <class T>
WalkOperand operand(const Strided<T>& array) {
  return {first_of(array), sizeof(T), array.layout.strides};
}

inline kernels::Divisor divisor(Index value) {
  const auto shift = static_cast<unsigned>(std::bit_width(static_cast<std::uint64_t>(value - 1)));
  if (shift > 31) return {value, 0, 0};  // such a walk is too long for the short division
  const Index excess = (Index{1} << shift) - value;
  return {value, static_cast<std::uint32_t>((excess << 32U) / value + 1), shift};
}

/// Drops axes of size 1, and merges neighbours that are evenly spaced in every operand. Axes then
/// run from the innermost, and there is at least one.
inline Shape collapse(const Shape& shape, std::span<WalkOperand> operands) {
  Shape sizes;
  Dims sources;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    const auto continues = [&](const WalkOperand& each) {
      return each.strides[axis] == each.strides[static_cast<int>(sources[-1])] * sizes[-1];
    };
    if (!sizes.empty() && std::ranges::all_of(operands, continues)) {
      sizes[-1] *= shape[axis];
    } else {
      sizes.push_back(shape[axis]);
      sources.push_back(axis);
    }
  }
  for (WalkOperand& each : operands) {
    Strides kept;
    for (const Index axis : sources) kept.push_back(each.strides[static_cast<int>(axis)]);
    each.strides = sizes.empty() ? Strides{1} : kept;
  }
  return sizes.empty() ? Shape{1} : sizes;
}

inline bool allows_packs(const WalkOperand& operand, Index n) {
  if (operand.strides[0] != 1) return operand.strides[0] == 0;
  const std::size_t alignment = std::min<std::size_t>(16, n * operand.element_bytes);
  return reinterpret_cast<std::uintptr_t>(operand.first) % alignment == 0 &&
         std::all_of(operand.strides.begin() + 1, operand.strides.end(),
                     [n](Index stride) { return stride % n == 0; });
}

/// Describes a walk in packs of `n`, from element `first` on.
template <int count>
kernels::Walk<count> make_walk(const Shape& sizes, std::span<const WalkOperand> operands, Index n,
                               Index first) {
  kernels::Walk<count> walk{};
  walk.first = first / n;
  walk.end = sizes.numel() / n;
  walk.rank = sizes.rank();
  for (int axis = 0; axis < sizes.rank(); ++axis) {
    const Index packed = axis == 0 ? n : 1;
    walk.sizes[axis] = divisor(sizes[axis] / packed);
    for (int k = 0; k < count; ++k) walk.strides[axis][k] = operands[k].strides[axis] * packed;
  }
  for (int k = 0; k < count; ++k) walk.broadcast |= (walk.strides[0][k] == 0 ? 1U : 0U) << k;
  return walk;
}

/// How many of the elements, from the first, go in packs of `n`.
inline Index packed_elements(const Shape& sizes, std::span<const WalkOperand> operands, Index n) {
  const bool fit = (sizes.rank() == 1 || sizes[0] % n == 0) &&
                   std::ranges::all_of(operands, [n](auto& each) { return allows_packs(each, n); });
  return fit ? sizes.numel() / n * n : 0;
}

/// Runs `task` in packs of `n` as far as it can, and on single elements for the rest.
template <int n, class Task>
void launch_walk(std::string_view name, const Task& task, const Shape& shape,
                 std::array<WalkOperand, Task::operands> operands) {
  const Index count = shape.numel();
  if (count == 0) return;
  const Shape sizes = collapse(shape, operands);
  const Index packed = packed_elements(sizes, operands, n);
  if (packed > 0) {
    launch(name, kernels::each_pack<n, Task>, cuda::thread_per_index(packed / n), task,
           make_walk<Task::operands>(sizes, operands, n, 0));
  }
  if (packed < count) {
    launch(name, kernels::each_pack<1, Task>, cuda::thread_per_index(count - packed), task,
           make_walk<Task::operands>(sizes, operands, 1, packed));
  }
}

}  // namespace retape::detail::gpu
