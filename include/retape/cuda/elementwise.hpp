// Launches the kernels of element-wise expressions.
#pragma once

#include <array>
#include <span>

#include "retape/cuda/walk.hpp"
#include "retape/kernels/elementwise.cuh"

namespace retape::detail::gpu {

struct Elementwise {
  template <class T, class Formula, std::size_t n, class Out>
  static void map(const Formula& formula, const std::array<Strided<const void>, n>& leaves,
                  const Strided<Out>& out) {
    kernels::Map<Formula, T, Out> task{formula, {}, first_of(out)};
    std::array<WalkOperand, n + 1> operands;
    describe(leaves, sizeof(T), Formula::masks, task.leaves.data, operands);
    operands[n] = operand(out);
    launch_walk<lanes<T>>("elementwise", task, out.layout.shape, operands);
  }

  template <class T, class Formula, std::size_t n>
  static void map_backward(const Formula& formula, const std::array<Strided<const void>, n>& leaves,
                           const Strided<const T>& gradient, const std::array<void*, n>& targets,
                           unsigned wide) {
    kernels::MapBackward<Formula, T> task{formula, {}, first_of(gradient), {}, wide};
    std::ranges::copy(targets, task.targets);
    std::array<WalkOperand, n + 2> operands;
    describe(leaves, sizeof(T), Formula::masks, task.leaves.data, operands);
    operands[n] = operand(gradient);
    // Targets are whole blocks of the allocator, so they are aligned.
    operands[n + 1] = {nullptr, sizeof(T), Layout::contiguous(gradient.layout.shape).strides};
    launch_walk<lanes<T>>("elementwise", task, gradient.layout.shape, operands);
  }

 private:
  static void describe(std::span<const Strided<const void>> leaves, std::size_t element_bytes,
                       unsigned masks, const void** firsts, std::span<WalkOperand> operands) {
    for (std::size_t k = 0; k < leaves.size(); ++k) {
      const auto& [data, layout] = leaves[k];
      const std::size_t bytes = ((masks >> k) & 1U) != 0 ? sizeof(bool) : element_bytes;
      firsts[k] =
          data != nullptr ? static_cast<const char*>(data) + layout.offset * bytes : nullptr;
      operands[k] = {firsts[k], bytes,
                     data != nullptr ? layout.strides : Layout{}.expanded(layout.shape).strides};
    }
  }
};

}  // namespace retape::detail::gpu
