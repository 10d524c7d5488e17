// torchvision's losses for detectors. As there, they are not reduced by default.
#pragma once

#include <array>
#include <string_view>

#include "retape/ops/losses.hpp"

namespace retape {

struct FocalLossOptions {
  /// The weight of positives; negatives have `1 - alpha`.
  double alpha = 0.25;
  double gamma = 2;
  Reduction reduction = Reduction::none;
};

struct BoxLossOptions {
  Reduction reduction = Reduction::none;
  double eps = 1e-7;
};

namespace detail {

struct FocalLoss {
  static constexpr std::string_view name = "sigmoid_focal_loss";
  double alpha;
  double gamma;

  template <class T>
  struct Factors {
    T weight, entropy, miss, focus;
  };

  template <class T>
  RETAPE_HOST_DEVICE Factors<T> factors(T x, T y) const {
    const auto share = static_cast<T>(alpha);
    const auto power = static_cast<T>(gamma);
    T miss = y * math::sigmoid(-x) + (1 - y) * math::sigmoid(x);
    if constexpr (Symbolic<T>) {
      // Higher derivatives divide by powers of `miss`, which overflow where the loss is all but 0.
      const T least = T::constant(1e-70, 1e-9F);
      if (gamma >= 1 && miss < least) miss = least;
    }
    return {y * share + (1 - y) * (1 - share), BinaryCrossEntropy{}.value(x, y, T{1}), miss,
            pick(power == 0, T{1}, math::exp(power * math::log(miss)))};
  }

  template <class T>
  RETAPE_HOST_DEVICE T value(T x, T y) const {
    const auto [weight, entropy, miss, focus] = factors(x, y);
    return weight * entropy * focus;
  }

  template <class T>
  RETAPE_HOST_DEVICE std::array<T, 2> derivative(T x, T y) const {
    const auto [weight, entropy, miss, focus] = factors(x, y);
    const T yes = math::sigmoid(x);
    const T no = math::sigmoid(-x);
    const T by_miss = pick(miss > 0, entropy * static_cast<T>(gamma) * (focus / miss), T{0});
    return {weight * (((1 - y) * yes - y * no) * focus + by_miss * (1 - 2 * y) * yes * no),
            (2 * static_cast<T>(alpha) - 1) * entropy * focus +
                weight * (by_miss * (no - yes) - x * focus)};
  }
};

}  // namespace detail

/// Binary cross-entropy, times `(1 - p)^gamma` for the probability p of the target.
template <FloatingTensor X, FloatingTensor Y>
auto sigmoid_focal_loss(const X& logits, const Y& target, const FocalLossOptions& options = {}) {
  const detail::FocalLoss functor{options.alpha, options.gamma};
  require(options.alpha >= 0 && options.alpha <= 1 && options.gamma >= 0, functor.name,
          "alpha must lie in [0, 1] and gamma not be negative, but they are ", options.alpha,
          " and ", options.gamma);
  const auto [x, y] = detail::wide_pair(logits, target, functor.name);
  return detail::reduce_loss(elementwise(functor, x, y), options.reduction);
}

/// 1 - the generalised IoU of pairs of boxes [..., 4], each left, top, right and bottom.
template <FloatingTensor X, FloatingTensor Y>
auto generalized_box_iou_loss(const X& boxes, const Y& target, const BoxLossOptions& options = {}) {
  constexpr std::string_view op = "generalized_box_iou_loss";
  using Numbers = Tensor<Wide<ElementOf<X>>, DeviceOf<X>>;
  const auto [a, b] = detail::wide_pair(boxes, target, op);
  require(a.dim() > 0 && a.size(-1) == 4, op, "boxes of shape ", a.shape(), " must be [..., 4]");
  const auto area = [](const Numbers& starts, const Numbers& ends) -> Numbers {
    const Numbers sides = clamp_min(ends.narrow(-1, 2, 2) - starts.narrow(-1, 0, 2), 0);
    return sides.select(-1, 0) * sides.select(-1, 1);
  };
  const Numbers high = maximum(a, b);
  const Numbers low = minimum(a, b);
  const Numbers shared = area(high, low);
  const Numbers hull = area(low, high);
  const Numbers own = area(a, a);
  const Numbers covered = own + area(b, b) - shared;
  return detail::reduce_loss(
      1 - shared / (covered + options.eps) + (hull - covered) / (hull + options.eps),
      options.reduction);
}

}  // namespace retape
