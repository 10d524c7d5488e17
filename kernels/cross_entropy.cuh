// Softmax cross-entropy. Each pass reads the logits once, and the probabilities are never stored.
#pragma once

#include "retape/kernels/indexing.cuh"
#include "retape/kernels/softmax.cuh"

namespace retape::detail::kernels {

/// A label out of range has been reported, and counts as ignored until the host learns of it.
template <class T>
__device__ __forceinline__ bool counts(const CrossEntropyArguments<T>& args, Index label) {
  return label != args.ignore_index && inside(label, args.rows.width);
}

template <class T>
__global__ void __launch_bounds__(max_row_threads)
    cross_entropy(CrossEntropyArguments<T> args, bool aligned, Wide<T>* losses,
                  Wide<T>* normalisers) {
  using C = Wide<T>;
  const Index row = row_index();
  if (row >= args.rows.count) return;
  const Index label = args.labels[row];
  if (!counts(args, label)) {
    if (threadIdx.x == 0) losses[row] = normalisers[2 * row] = normalisers[2 * row + 1] = 0;
    return;
  }

  const RowSpan span{row * args.rows.width, args.rows.width, aligned};
  const Normaliser<C> normaliser = row_normaliser(span, args.logits);
  const auto term = [&, log_total = normaliser.log_total()](Index column, C x) {
    return args.class_weight(column) * (log_total - (x - normaliser.shift));
  };
  const auto smoothing = static_cast<C>(args.label_smoothing);
  C all_terms = 0;
  if (smoothing > 0) {
    RowSum<C> sum;
    span.for_each<lanes<T>>([&]<int n>(Lanes<n>, Index column) {
      const auto x = load_wide<n>(args.logits + span.start + column);
      sum.template add<n>([&](int i) { return term(column + i, x[i]); });
    });
    all_terms = sum.of_row();
  }
  if (threadIdx.x > 0) return;
  losses[row] = (1 - smoothing) * term(label, convert<C>(args.logits[span.start + label])) +
                smoothing / static_cast<C>(span.width) * all_terms;
  normalisers[2 * row] = normaliser.shift;
  normalisers[2 * row + 1] = normaliser.inverse();
}

/// `weight_total` is the sum of the class weights, if there are any.
template <class T>
__global__ void __launch_bounds__(max_row_threads)
    cross_entropy_backward(CrossEntropyArguments<T> args, bool aligned, const Wide<T>* weight_total,
                           const Wide<T>* normalisers, const Wide<T>* loss_grads, T* logit_grads) {
  using C = Wide<T>;
  const Index row = row_index();
  if (row >= args.rows.count) return;
  const RowSpan span{row * args.rows.width, args.rows.width, aligned};
  const Index label = args.labels[row];
  if (!counts(args, label)) {
    return span.for_each<lanes<T>>([&]<int n>(Lanes<n>, Index column) {
      store(logit_grads + span.start + column, Pack<C, n>{});
    });
  }

  const auto smoothing = static_cast<C>(args.label_smoothing);
  const C spread = smoothing / static_cast<C>(span.width);
  const C on_label = (1 - smoothing) * args.class_weight(label);
  const C all_weights = args.class_weights != nullptr ? *weight_total : static_cast<C>(span.width);
  const C scale = (on_label + spread * all_weights) * normalisers[2 * row + 1];
  const C shift = normalisers[2 * row];
  const C gradient = loss_grads[row];
  span.for_each<lanes<T>>([&]<int n>(Lanes<n>, Index column) {
    const auto x = load_wide<n>(args.logits + span.start + column);
    store(logit_grads + span.start + column, make_pack<n>([&](int i) {
            const C target =
                spread * args.class_weight(column + i) + pick(column + i == label, on_label, C{0});
            return gradient * (scale * math::exp(x[i] - shift) - target);
          }));
  });
}

}  // namespace retape::detail::kernels
