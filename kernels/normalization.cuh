// LayerNorm and RMSNorm, with the residual added on the way in. A thread holds its first packs in
// registers between passes, so a row of any usual width is read from memory once.
#pragma once

#include <cmath>

#include "retape/core/kernel_arguments.hpp"
#include "retape/kernels/row.cuh"

namespace retape::detail::kernels {

inline constexpr int packs_held_forward = 4;
inline constexpr int packs_held_backward = 1;

/// Calls `body(column, slot)` on this thread's packs. Beyond the `held` ones, the slot is -1.
template <int n, int held, class Body>
__device__ __forceinline__ void for_each_pack(Index width, const Body& body) {
  Index column = Index{threadIdx.x} * n;
#pragma unroll
  for (int slot = 0; slot < held; ++slot, column += Index{blockDim.x} * n) {
    if (column < width) body(column, slot);
  }
#pragma unroll 1
  for (; column < width; column += Index{blockDim.x} * n) body(column, -1);
}

template <int n, class T>
__device__ __forceinline__ Pack<Wide<T>, n> load_or(const T* data, Index at, Wide<T> absent) {
  return data != nullptr ? load_wide<n>(data + at) : repeated<n>(absent);
}

/// A pack that stays in registers as it is in memory. Left to itself, nvcc keeps the widened
/// values, which take twice the registers and so halve the threads in flight.
template <class T, int n>
struct Held {
  using Bits = std::conditional_t<Half<T> && (n > 1), Pack<std::uint32_t, (n + 1) / 2>, Pack<T, n>>;
  Bits bits{};

  Held() = default;
  __device__ explicit Held(const Pack<T, n>& pack) : bits(bit_cast<Bits>(pack)) {}

  __device__ Pack<T, n> pack() const {
    Bits copy = bits;
#ifdef __CUDA_ARCH__
    if constexpr (Half<T> && n > 1) {
#pragma unroll
      for (int i = 0; i < n / 2; ++i) asm volatile("" : "+r"(copy[i]));
    }
#endif
    return bit_cast<Pack<T, n>>(copy);
  }
};

template <int n, class T>
__global__ void __launch_bounds__(max_row_threads, sizeof(T) < 8 ? 2 : 1)
    normalize(NormArguments<T> args, NormResidual<T> residual, const T* bias, T* output,
              Wide<T>* statistics) {
  using C = Wide<T>;
  constexpr int held = packs_held_forward;
  const Index row = row_index();
  if (row >= args.rows.count) return;
  const Index width = args.rows.width;
  const Index start = row * width;
  const C share = 1 / static_cast<C>(width > 0 ? width : 1);

  // The sum is rounded first, since backward will see it so.
  const auto sum = [](const Pack<T, n>& x, const Pack<T, n>& addend) {
    return make_pack<n>(
        [&](int i) { return convert<T>(convert<C>(x[i]) + convert<C>(addend[i])); });
  };
  const auto read = [&](Index column) {
    const auto x = load<n>(args.input + start + column);
    return converted<C>(
        residual.addend != nullptr ? sum(x, load<n>(residual.addend + start + column)) : x);
  };

  // All loads are issued before any is used, so that they are in flight together.
  const auto load_held = [&](const T* data) {
    return make_pack<held>([&](int slot) {
      const Index column = (Index{blockDim.x} * slot + threadIdx.x) * n;
      return column < width ? Held<T, n>(load<n>(data + start + column)) : Held<T, n>();
    });
  };
  auto registers = load_held(args.input);
  if (residual.addend != nullptr) {
    const auto addends = load_held(residual.addend);
    registers = make_pack<held>(
        [&](int slot) { return Held<T, n>(sum(registers[slot].pack(), addends[slot].pack())); });
  }
  const auto values = [&](Index column, int slot) {
    return slot >= 0 ? converted<C>(registers[slot].pack()) : read(column);
  };

  // The held packs are few, so only those beyond them need a wide sum, and its registers.
  const auto sum_of = [&](const auto& term) {
    C of_held = 0;
    RowSum<C> of_rest;
    for_each_pack<n, held>(width, [&](Index column, int slot) {
      const auto x = values(column, slot);
      if (slot < 0) return of_rest.template add<n>([&](int i) { return term(x[i]); });
#pragma unroll
      for (int i = 0; i < n; ++i) of_held += term(x[i]);
    });
    return sum_across_row(of_held + of_rest.of_thread());
  };
  const C mean = args.centered ? sum_of([](C x) { return x; }) * share : C{0};
  const C squares = sum_of([mean](C x) { return (x - mean) * (x - mean); });
  const C scale = 1 / std::sqrt(squares * share + static_cast<C>(args.eps));

  for_each_pack<n, held>(width, [&](Index column, int slot) {
    const auto x = values(column, slot);
    const auto w = load_or<n>(args.weight, column, 1);
    const auto b = load_or<n>(bias, column, 0);
    if (residual.addend != nullptr) store(residual.sum + start + column, x);
    store(output + start + column,
          make_pack<n>([&](int i) { return (x[i] - mean) * scale * w[i] + b[i]; }));
  });
  if (threadIdx.x == 0) store(statistics + 2 * row, Pack<C, 2>{mean, scale});
}

/// Each group of threads takes many rows, and sums their affine gradients in the same pass. In
/// `grads`, those two have one row per group, to be folded afterwards.
template <int n, class T>
__global__ void __launch_bounds__(max_row_threads)
    normalize_backward(NormArguments<T> args, const Wide<T>* statistics, const T* output_grad,
                       const T* input_grad_so_far, NormGradients<T> grads) {
  using C = Wide<T>;
  using Values = Pack<C, n>;
  constexpr int held = packs_held_backward;
  const Index width = args.rows.width;
  const C share = 1 / static_cast<C>(width > 0 ? width : 1);
  C* const weight_sums = grads.weight != nullptr ? grads.weight + row_index() * width : nullptr;
  C* const bias_sums = grads.bias != nullptr ? grads.bias + row_index() * width : nullptr;

  Pack<Values, held> dw{};
  Pack<Values, held> db{};
  const auto flush = [&](bool registers) {
    for_each_pack<n, held>(width, [&](Index column, int slot) {
      if (registers != (slot >= 0)) return;
      if (weight_sums != nullptr) store(weight_sums + column, slot >= 0 ? dw[slot] : Values{});
      if (bias_sums != nullptr) store(bias_sums + column, slot >= 0 ? db[slot] : Values{});
    });
  };
  flush(false);

  for (Index row = row_index(); row < args.rows.count; row += Index{gridDim.x} * blockDim.y) {
    const Index start = row * width;
    const auto row_statistics = load<2>(statistics + 2 * row);
    const C scale = row_statistics[1];
    const auto read_unit = [&](Index column) {
      const auto x = load_wide<n>(args.input + start + column);
      return make_pack<n>([&](int i) { return (x[i] - row_statistics[0]) * scale; });
    };
    const auto weighted = [&](Index column, const Values& dy) {
      const auto w = load_or<n>(args.weight, column, 1);
      return make_pack<n>([&](int i) { return dy[i] * w[i]; });
    };

    Pack<Values, held> units{};
    Pack<Values, held> unit_grads{};
    RowSum<C> du_sum;
    RowSum<C> along_sum;
    for_each_pack<n, held>(width, [&](Index column, int slot) {
      const Values dy = load_wide<n>(output_grad + start + column);
      const Values unit = read_unit(column);
      const Values du = weighted(column, dy);
      const Values product = make_pack<n>([&](int i) { return dy[i] * unit[i]; });
      du_sum.template add<n>([&](int i) { return du[i]; });
      along_sum.template add<n>([&](int i) { return du[i] * unit[i]; });
      if (slot >= 0) {
        units[slot] = unit;
        unit_grads[slot] = du;
        dw[slot] = make_pack<n>([&](int i) { return dw[slot][i] + product[i]; });
        db[slot] = make_pack<n>([&](int i) { return db[slot][i] + dy[i]; });
        return;
      }
      if (weight_sums != nullptr) add_to(weight_sums + column, product);
      if (bias_sums != nullptr) add_to(bias_sums + column, dy);
    });
    if (grads.input == nullptr) continue;

    const auto sums =
        across_row(Pack<C, 2>{du_sum.of_thread(), along_sum.of_thread()}, Folder<Fold::sum, C>{});
    const C mean_du = args.centered ? sums[0] * share : C{0};
    const C along = sums[1] * share;
    for_each_pack<n, held>(width, [&](Index column, int slot) {
      const Values unit = slot >= 0 ? units[slot] : read_unit(column);
      const Values du = slot >= 0 ? unit_grads[slot]
                                  : weighted(column, load_wide<n>(output_grad + start + column));
      const Values so_far = load_or<n>(input_grad_so_far, start + column, 0);
      store(grads.input + start + column, make_pack<n>([&](int i) {
              return scale * (du[i] - mean_du - unit[i] * along) + so_far[i];
            }));
    });
  }
  flush(true);
}

}  // namespace retape::detail::kernels
