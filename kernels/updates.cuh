// Optimizer steps and gradient norms, each as one launch for all tensors.
#pragma once

#include "retape/core/update_rules.hpp"
#include "retape/kernels/indexing.cuh"
#include "retape/kernels/table.cuh"

namespace retape::detail::kernels {

template <class T, class Step>
struct Update {
  Step step;
  Wide<T>* weights;
  T* rounded;
  const Wide<T>* gradient;
  Wide<T>* first_moment;  ///< may be null, as may the next
  Wide<T>* second_moment;
};

/// After a bad index the gradients are wrong, so the weights stay until the host has been told.
template <class T, class Step>
__global__ void __launch_bounds__(block_size)
    update(Table<Update<T, Step>> table, const IndexFault* fault) {
  using C = Wide<T>;
  if (fault->check != 0) return;
  table.template for_each<lanes<C>>([]<int n>(const Update<T, Step>& item, Lanes<n>, Index at) {
    const auto g = load<n>(item.gradient + at);
    auto w = load<n>(item.weights + at);
    auto m = item.first_moment != nullptr ? load<n>(item.first_moment + at) : Pack<C, n>{};
    auto v = item.second_moment != nullptr ? load<n>(item.second_moment + at) : Pack<C, n>{};
#pragma unroll
    for (int i = 0; i < n; ++i) item.step(w[i], g[i], m[i], v[i]);
    store(item.weights + at, w);
    if constexpr (Half<T>) store(item.rounded + at, w);
    if (item.first_moment != nullptr) store(item.first_moment + at, m);
    if (item.second_moment != nullptr) store(item.second_moment + at, v);
  });
}

/// One sum per piece.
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

/// Multiplies by `number`; or, given the sum of `squares`, clips to that norm.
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
