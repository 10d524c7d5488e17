#pragma once

#include <algorithm>

#include "retape/core/instances.hpp"
#include "retape/core/normaliser.hpp"
#include "retape/cpu/reduction.hpp"
#include "retape/cpu/softmax.hpp"

namespace retape::detail::cpu {

template <class T, class C = Wide<T>>
Normaliser<C> row_normaliser(const T* x, Index width) {
  const C peak = fold_row<Fold::max, C>(x, width);
  const C shift = peak == -math::infinity<C> ? C{0} : peak;
  return {shift, sum_lanes<C>(width, [=](Index i) { return math::exp(convert<C>(x[i]) - shift); })};
}

template <class T>
void Softmax::softmax(Rows rows, bool logarithm, const T* input, T* output) {
  using C = Wide<T>;
  parallel_for(rows.count, rows.width, [=](Index row) {
    const T* x = input + row * rows.width;
    T* y = output + row * rows.width;
    const auto normaliser = row_normaliser(x, rows.width);
    const C shift = normaliser.shift;
    if (logarithm) {
      for_lanes(rows.width, [=, log_total = normaliser.log_total()](Index i) {
        y[i] = convert<T>((convert<C>(x[i]) - shift) - log_total);
      });
    } else {
      for_lanes(rows.width, [=, inverse = normaliser.inverse()](Index i) {
        y[i] = convert<T>(math::exp(convert<C>(x[i]) - shift) * inverse);
      });
    }
  });
}

template <class T>
void Softmax::softmax_backward(Rows rows, bool logarithm, const T* output, const T* output_grad,
                               T* input_grad) {
  using C = Wide<T>;
  parallel_for(rows.count, rows.width, [=](Index row) {
    const auto y = [at = output + row * rows.width](Index i) { return convert<C>(at[i]); };
    const auto dy = [at = output_grad + row * rows.width](Index i) { return convert<C>(at[i]); };
    T* dx = input_grad + row * rows.width;
    if (logarithm) {
      const C total = sum_lanes<C>(rows.width, dy);
      for_lanes(rows.width, [=](Index i) { dx[i] = convert<T>(dy(i) - math::exp(y(i)) * total); });
    } else {
      const C dot = sum_lanes<C>(rows.width, [=](Index i) { return dy(i) * y(i); });
      for_lanes(rows.width, [=](Index i) { dx[i] = convert<T>(y(i) * (dy(i) - dot)); });
    }
  });
}

template <class T>
void Softmax::extend_softmax(const SoftmaxPiece<T>& piece) {
  using C = Wide<T>;
  const Index width = piece.rows.width;
  parallel_for(piece.rows.count, width, [=](Index row) {
    const C* x = piece.logits + row * width;
    Normaliser<C>& running = piece.running[row];
    const C peak = std::max(running.shift, fold_row<Fold::max, C>(x, width));
    const C total = sum_lanes<C>(width, [=, terms = piece.terms + row * width](Index i) {
      const C term = math::exp(x[i] - peak);
      terms[i] = convert<T>(term);
      return term;
    });
    piece.decays[row] = math::exp(running.shift - peak);
    running = {peak, running.total * piece.decays[row] + total};
  });
}

template <class T>
void Softmax::cross_entropy(const CrossEntropyArguments<T>& args, Wide<T>* losses,
                            Wide<T>* normalisers) {
  using C = Wide<T>;
  const Index width = args.rows.width;
  parallel_for(args.rows.count, width, [=](Index row) {
    losses[row] = normalisers[2 * row] = normalisers[2 * row + 1] = 0;
    const Index label = args.labels[row];
    if (label == args.ignore_index) return;
    const T* x = args.logits + row * width;
    const auto normaliser = row_normaliser(x, width);
    const auto term = [=, log_total = normaliser.log_total()](Index i) {
      return args.class_weight(i) * (log_total - (convert<C>(x[i]) - normaliser.shift));
    };
    const auto smoothing = static_cast<C>(args.label_smoothing);
    losses[row] = (1 - smoothing) * term(label);
    if (smoothing > 0) losses[row] += smoothing / static_cast<C>(width) * sum_lanes<C>(width, term);
    normalisers[2 * row] = normaliser.shift;
    normalisers[2 * row + 1] = normaliser.inverse();
  });
}

template <class T>
void Softmax::cross_entropy_backward(const CrossEntropyArguments<T>& args,
                                     const Wide<T>* normalisers, const Wide<T>* loss_grads,
                                     T* logit_grads) {
  using C = Wide<T>;
  const Index width = args.rows.width;
  const auto smoothing = static_cast<C>(args.label_smoothing);
  const C spread = smoothing / static_cast<C>(width);
  const C all_weights = args.class_weights != nullptr && !rehearsing()
                            ? sum_lanes<C>(width, [&](Index i) { return args.class_weights[i]; })
                            : static_cast<C>(width);
  parallel_for(args.rows.count, width, [=](Index row) {
    T* dx = logit_grads + row * width;
    const Index label = args.labels[row];
    if (label == args.ignore_index) return static_cast<void>(std::fill_n(dx, width, T{}));
    const T* x = args.logits + row * width;
    const C on_label = (1 - smoothing) * args.class_weight(label);
    const C scale = (on_label + spread * all_weights) * normalisers[2 * row + 1];
    const auto put = [=, shift = normalisers[2 * row], g = loss_grads[row]](Index i, C target) {
      dx[i] = convert<T>(g * (scale * math::exp(convert<C>(x[i]) - shift) - target));
    };
    if (args.class_weights != nullptr) {
      for_lanes(width, [=](Index i) { put(i, spread * args.class_weights[i]); });
    } else {
      for_lanes(width, [=](Index i) { put(i, spread); });
    }
    put(label, on_label + spread * args.class_weight(label));
  });
}

#ifdef RETAPE_COMPILED
#define RETAPE_SOFTMAX_KERNELS(MARK, T) \
  MARK(Softmax::softmax<T>)             \
  MARK(Softmax::softmax_backward<T>)    \
  MARK(Softmax::extend_softmax<T>)      \
  MARK(Softmax::cross_entropy<T>)       \
  MARK(Softmax::cross_entropy_backward<T>)
RETAPE_FOR_FLOATING_TYPES(RETAPE_SOFTMAX_KERNELS, RETAPE_INSTANTIATE)
#endif

}  // namespace retape::detail::cpu
