// Softmax over rows of any width. One pass finds the maximum and the total together (Milakov and
// Gimelshein, "Online normalizer calculation for softmax"); the next finds the row in the cache.
#pragma once

#include "retape/core/kernel_arguments.hpp"
#include "retape/core/normaliser.hpp"
#include "retape/kernels/row.cuh"

namespace retape::detail::kernels {

/// `values(Lanes<k>, column)` gives the row's elements.
template <class C, int n, class Values>
__device__ __forceinline__ Normaliser<C> row_normaliser(const RowSpan& span, const Values& values) {
  C peak = math::lowest<C>;  // finite, so that a masked row never meets inf - inf
  RowSum<C> sum;
  span.for_each<n>([&]<int k>(Lanes<k> width, Index column) {
    const Pack<C, k> x = values(width, column);
    C top = peak;
#pragma unroll
    for (int i = 0; i < k; ++i) top = pick(x[i] > top, x[i], top);
    sum.total *= math::exp(peak - top);
    peak = top;
    sum.template add<k>([&](int i) { return math::exp(x[i] - peak); });
  });
  const C shift = fold_across_row<Fold::max>(peak);
  const C total = sum_across_row(sum.of_thread() * math::exp(peak - shift));
  return {total == 0 ? C{0} : shift, total};
}

template <class T>
__device__ __forceinline__ Normaliser<Wide<T>> row_normaliser(const RowSpan& span, const T* x) {
  return row_normaliser<Wide<T>, lanes<T>>(
      span, [&]<int n>(Lanes<n>, Index column) { return load_wide<n>(x + span.start + column); });
}

template <class T>
__global__ void __launch_bounds__(max_row_threads)
    softmax(Rows rows, bool aligned, bool logarithm, const T* input, T* output) {
  using C = Wide<T>;
  if (row_index() >= rows.count) return;
  const RowSpan span{row_index() * rows.width, rows.width, aligned};
  const Normaliser<C> normaliser = row_normaliser(span, input);
  const C by = logarithm ? normaliser.log_total() : normaliser.inverse();
  span.for_each<lanes<T>>([&]<int n>(Lanes<n>, Index column) {
    const auto x = load_wide<n>(input + span.start + column);
    store(output + span.start + column, make_pack<n>([&](int i) {
            return logarithm ? (x[i] - normaliser.shift) - by
                             : math::exp(x[i] - normaliser.shift) * by;
          }));
  });
}

template <class T>
__global__ void __launch_bounds__(max_row_threads)
    extend_softmax(SoftmaxPiece<T> piece, bool aligned) {
  using C = Wide<T>;
  const Index row = row_index();
  if (row >= piece.rows.count) return;
  const RowSpan span{row * piece.rows.width, piece.rows.width, aligned};
  C top = piece.running[row].shift;
  span.for_each<lanes<C>>([&]<int n>(Lanes<n>, Index column) {
    const auto x = load<n>(piece.logits + span.start + column);
#pragma unroll
    for (int i = 0; i < n; ++i) top = pick(x[i] > top, x[i], top);
  });
  const C peak = fold_across_row<Fold::max>(top);
  RowSum<C> sum;
  span.for_each<lanes<C>>([&]<int n>(Lanes<n>, Index column) {
    const auto x = load<n>(piece.logits + span.start + column);
    const auto terms = make_pack<n>([&](int i) { return math::exp(x[i] - peak); });
    sum.template add<n>([&](int i) { return terms[i]; });
    store(piece.terms + span.start + column, terms);
  });
  const C total = sum.of_row();
  if (threadIdx.x > 0) return;
  const Normaliser<C> before = piece.running[row];  // read again, to spare the loops its registers
  const C decay = math::exp(before.shift - peak);
  piece.decays[row] = decay;
  piece.running[row] = {peak, before.total * decay + total};
}

template <class T>
__global__ void __launch_bounds__(max_row_threads)
    softmax_backward(Rows rows, bool aligned, bool logarithm, const T* output, const T* output_grad,
                     T* input_grad) {
  using C = Wide<T>;
  if (row_index() >= rows.count) return;
  const RowSpan span{row_index() * rows.width, rows.width, aligned};
  RowSum<C> sum;
  span.for_each<lanes<T>>([&]<int n>(Lanes<n>, Index column) {
    const auto y = load_wide<n>(output + span.start + column);
    const auto dy = load_wide<n>(output_grad + span.start + column);
    sum.template add<n>([&](int i) { return logarithm ? dy[i] : dy[i] * y[i]; });
  });
  const C total = sum.of_row();
  span.for_each<lanes<T>>([&]<int n>(Lanes<n>, Index column) {
    const auto y = load_wide<n>(output + span.start + column);
    const auto dy = load_wide<n>(output_grad + span.start + column);
    store(input_grad + span.start + column, make_pack<n>([&](int i) {
            return logarithm ? dy[i] - math::exp(y[i]) * total : y[i] * (dy[i] - total);
          }));
  });
}

}  // namespace retape::detail::kernels
