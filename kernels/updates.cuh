// Optimizer steps and gradient norms, each as one launch for all tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "retape/core/kernel_arguments.hpp"
#include "retape/core/updates.hpp"
#include "retape/kernels/indexing.cuh"
#include "retape/kernels/table.cuh"

namespace retape::detail::kernels {

/// An UpdateTask with its functor, as a row of the launch's table.
template <class C, class Functor>
struct Update {
  static constexpr int state_slots = Functor::states > 0 ? Functor::states : 1;

  Functor functor;
  C* weights;
  void* rounded;
  Rounding rounding;
  const C* gradient;
  C* state[state_slots];
};

template <int n, class C, class Functor, std::size_t... k>
__device__ __forceinline__ void update_pack(const Update<C, Functor>& item, Index at,
                                            std::index_sequence<k...> /*states*/) {
  const auto g = load<n>(item.gradient + at);
  auto w = load<n>(item.weights + at);
  [[maybe_unused]] Pack<C, n> state[Update<C, Functor>::state_slots] = {
      (item.state[k] != nullptr ? load<n>(item.state[k] + at) : Pack<C, n>{})...};
#pragma unroll
  for (int i = 0; i < n; ++i) item.functor(w[i], g[i], state[k][i]...);
  store(item.weights + at, w);
  if constexpr (std::same_as<C, float>) {
    if (item.rounding == Rounding::to_bf16) store(static_cast<bf16*>(item.rounded) + at, w);
    if (item.rounding == Rounding::to_fp16) store(static_cast<fp16*>(item.rounded) + at, w);
  }
  ((item.state[k] != nullptr ? store(item.state[k] + at, state[k]) : void()), ...);
}

/// After a bad index the gradients are wrong, so the weights stay until the host has been told.
template <class C, class Functor>
__global__ void __launch_bounds__(block_size)
    update(Table<Update<C, Functor>> table, const IndexFault* fault) {
  if (fault->check != 0) return;
  table.template for_each<lanes<C>>([]<int n>(const Update<C, Functor>& item, Lanes<n>, Index at) {
    update_pack<n>(item, at, std::make_index_sequence<Functor::states>());
  });
}

/// The same for an update that ops have computed. A few threads do it, since it is rarely needed.
struct UndoAfterFault {
  const IndexFault* fault;
  const std::uint32_t* old;
  std::uint32_t* updated;
  Index words;
  Index threads;

  __device__ void operator()(Index thread) const {
    if (fault->check == 0) return;
    for (Index word = thread; word < words; word += threads) updated[word] = old[word];
  }
};

/// Writes one sum for each piece.
template <class C>
__global__ void __launch_bounds__(block_size) sum_of_squares(Table<C*> table, double* sums) {
  double sum = 0;
  table.template for_each<lanes<C>>([&]<int n>(const C* data, Lanes<n>, Index at) {
    const auto g = converted<double>(load<n>(data + at));
#pragma unroll
    for (int i = 0; i < n; ++i) sum += g[i] * g[i];
  });
  sum = sum_across_row(sum);
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

/// Multiplies the gradients by `number`. Given their sum of `squares`, it clips them to that norm.
template <class C>
__global__ void __launch_bounds__(block_size)
    scale(Table<C*> table, double number, const double* squares) {
  const auto factor = static_cast<C>(squares != nullptr ? clip_factor(*squares, number) : number);
  if (factor == 1) return;
  table.template for_each<lanes<C>>([factor]<int n>(C* data, Lanes<n>, Index at) {
    const auto g = load<n>(data + at);
    store(data + at, make_pack<n>([&](int i) { return g[i] * factor; }));
  });
}

}  // namespace retape::detail::kernels
