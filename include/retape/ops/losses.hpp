// Losses between tensors of one shape. All return the wide type, and the mean of nothing is 0.
#pragma once

#include <array>
#include <cstdint>

#include "retape/ops/statistics.hpp"

namespace retape {

/// What a loss returns: each element's loss, their mean or sum, or their sum per sample.
enum class Reduction : std::uint8_t { none, mean, sum, batchmean };

struct LossOptions {
  Reduction reduction = Reduction::mean;
};

struct SmoothL1Options {
  Reduction reduction = Reduction::mean;
  /// Errors below this are squared.
  double beta = 1;
};

struct KlDivOptions {
  Reduction reduction = Reduction::mean;
  /// The target holds log-probabilities too.
  bool log_target = false;
};

struct CosineEmbeddingOptions {
  double margin = 0;
  Reduction reduction = Reduction::mean;
};

template <Floating T, DeviceTag Device = Cpu>
struct BinaryCrossEntropyOptions {
  Reduction reduction = Reduction::mean;
  /// Multiplies the loss of positives; broadcasts to the logits.
  Tensor<Wide<T>, Device> pos_weight{};
};

namespace detail {

template <FloatingTensor X>
TensorOf<X> reduce_loss(const X& losses, Reduction reduction) {
  if (reduction == Reduction::none) return losses;
  if (reduction == Reduction::sum) return sum(losses);
  const bool by_batch = reduction == Reduction::batchmean && losses.dim() > 0;
  return sum(losses) / std::max<Index>(by_batch ? losses.size(0) : losses.numel(), 1);
}

/// Broadcasting [n, 1] against [n] is nearly always a mistake, so it is refused.
template <FloatingTensor X, FloatingTensor Y>
auto wide_pair(const X& input, const Y& target, std::string_view op) {
  using C = Wide<ElementOf<X>>;
  if constexpr (!std::same_as<TensorOf<Y>, Tensor<C, DeviceOf<X>>>) check_same_type<X, Y>();
  require(input.shape() == target.shape(), op, "the input has shape ", input.shape(),
          " and the target ", target.shape(), "; they must be equal");
  return std::pair{cast<C>(input), cast<C>(target)};
}

struct SmoothL1 {
  static constexpr std::string_view name = "smooth_l1";
  double beta;
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    const auto knee = static_cast<T>(beta);
    return pick(math::fabs(x) < knee, x * x / (2 * knee), math::fabs(x) - knee / 2);
  }
  template <class T>
  RETAPE_HOST_DEVICE T derivative(T x) const {
    return pick(math::fabs(x) < static_cast<T>(beta), x / static_cast<T>(beta), Sign{}.value(x));
  }
};

struct BinaryCrossEntropy {
  static constexpr std::string_view name = "binary_cross_entropy_with_logits";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x, T y, T w) const {
    return w * y * math::softplus(-x) + (1 - y) * math::softplus(x);
  }
  template <class T>
  RETAPE_HOST_DEVICE std::array<T, 3> derivative(T x, T y, T w) const {
    return {(1 - y) * math::sigmoid(x) - w * y * math::sigmoid(-x),
            w * math::softplus(-x) - math::softplus(x), y * math::softplus(-x)};
  }
};

/// A target of 0 adds nothing, whatever the log-probability.
struct KlDivergence {
  static constexpr std::string_view name = "kl_div";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x, T y) const {
    return pick(y == 0, T{0}, y * (math::log(y) - x));
  }
  template <class T>
  RETAPE_HOST_DEVICE std::array<T, 2> derivative(T x, T y) const {
    return {-y, pick(y == 0, T{0}, math::log(y) + 1 - x)};
  }
};

}  // namespace detail

/// `(input - target)^2`
template <FloatingTensor X, FloatingTensor Y>
auto mse_loss(const X& input, const Y& target, const LossOptions& options = {}) {
  const auto [x, y] = detail::wide_pair(input, target, "mse_loss");
  return detail::reduce_loss(square(x - y), options.reduction);
}

/// `|input - target|`
template <FloatingTensor X, FloatingTensor Y>
auto l1_loss(const X& input, const Y& target, const LossOptions& options = {}) {
  const auto [x, y] = detail::wide_pair(input, target, "l1_loss");
  return detail::reduce_loss(abs(x - y), options.reduction);
}

/// For an error e: `e^2 / (2 beta)` below beta, and `|e| - beta / 2` from there on.
template <FloatingTensor X, FloatingTensor Y>
auto smooth_l1_loss(const X& input, const Y& target, const SmoothL1Options& options = {}) {
  require(options.beta >= 0, "smooth_l1_loss", "beta must not be negative, but it is ",
          options.beta);
  const auto [x, y] = detail::wide_pair(input, target, "smooth_l1_loss");
  return detail::reduce_loss(elementwise(detail::SmoothL1{options.beta}, x - y), options.reduction);
}

/// The cross-entropy of `sigmoid(logits)`, for targets from 0 to 1.
template <FloatingTensor X, FloatingTensor Y>
auto binary_cross_entropy_with_logits(
    const X& logits, const Y& target,
    const BinaryCrossEntropyOptions<ElementOf<X>, DeviceOf<X>>& options = {}) {
  constexpr detail::BinaryCrossEntropy functor;
  const auto [x, y] = detail::wide_pair(logits, target, functor.name);
  const auto weight =
      options.pos_weight.defined() ? options.pos_weight : ones<Wide<ElementOf<X>>, DeviceOf<X>>({});
  require(detail::try_broadcast(weight.shape(), x.shape()) == x.shape(), functor.name,
          "a pos_weight of shape ", weight.shape(), " must broadcast to ", x.shape());
  return detail::reduce_loss(elementwise(functor, x, y, weight), options.reduction);
}

/// `target * (log(target) - input)`, for log-probabilities and target probabilities.
template <FloatingTensor X, FloatingTensor Y>
auto kl_div(const X& input, const Y& target, const KlDivOptions& options = {}) {
  const auto [x, y] = detail::wide_pair(input, target, "kl_div");
  if (options.log_target) {
    return detail::reduce_loss(elementwise(detail::KlDivergence{}, x, exp(y)), options.reduction);
  }
  return detail::reduce_loss(elementwise(detail::KlDivergence{}, x, y), options.reduction);
}

/// For pairs of rows: `1 - cosine` where the target is 1, `max(0, cosine - margin)` where it is -1.
template <FloatingTensor A, FloatingTensor B, TensorLike Y>
  requires(!BoolTensor<Y>)
auto cosine_embedding_loss(const A& a, const B& b, const Y& target,
                           const CosineEmbeddingOptions& options = {}) {
  constexpr std::string_view name = "cosine_embedding_loss";
  require(
      a.dim() > 0 && a.shape() == b.shape() && target.shape() == a.shape().slice(0, a.dim() - 1),
      name, "inputs ", a.shape(), " and ", b.shape(), " and target ", target.shape(),
      " must be [..., width], [..., width] and [...]");
  const auto similar = target == 1;
  // As an index, so that a GPU checks it without the host waiting.
  const auto wrong = cast<Index>(!(similar | (target == -1)));
  detail::Backend<DeviceOf<A>>::check_indices(
      wrong.data(), wrong.numel(), 1, std::nullopt,
      [name](Index /*bad*/) { detail::fail(name, "every target must be 1 or -1"); });
  const auto cosine = cosine_similarity(a, b, -1);
  return detail::reduce_loss(where(similar, 1 - cosine, clamp_min(cosine - options.margin, 0)),
                             options.reduction);
}

}  // namespace retape
