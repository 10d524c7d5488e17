// Dropout and stochastic depth as layers.
#pragma once

#include <string_view>

#include "retape/ops/dropout.hpp"
#include "retape/tensor/live_member.hpp"

namespace retape {

namespace detail {
inline void require_reached_by_eval(const auto& layer, std::string_view name) {
  require(layer.live_member.missed_by_eval == nullptr || !layer.training || layer.p == 0, name,
          "it still drops after nn::eval, and no module's `visit` has ever named it; name it "
          "there. If it stands alone, call nn::train or nn::eval on it once");
}
}  // namespace detail

namespace nn {

/// `dropout` while training, and else nothing.
struct Dropout {
  double p = 0.5;
  bool training = true;
  detail::LiveMember live_member{};  ///< shows that a `visit` has left the layer out

  void visit(auto& member) { member("p", p); }

  /// The probability that applies now, for an op that drops by itself: `p`, or 0 in evaluation.
  double rate() const {
    detail::require_reached_by_eval(*this, "Dropout");
    detail::check_probability(p, "dropout");
    return training ? p : 0;
  }

  template <FloatingTensor X>
  TensorOf<X> operator()(const X& x) const {
    return dropout(x, rate());
  }
};

/// `drop_path` while training, and else nothing.
struct DropPath {
  double p = 0;
  bool training = true;
  detail::LiveMember live_member{};  ///< shows that a `visit` has left the layer out

  void visit(auto& member) { member("p", p); }

  /// The probability that applies now: `p`, or 0 in evaluation.
  double rate() const {
    detail::require_reached_by_eval(*this, "DropPath");
    detail::check_probability(p, "drop_path");
    return training ? p : 0;
  }

  template <FloatingTensor X>
  TensorOf<X> operator()(const X& x) const {
    return drop_path(x, rate());
  }
};

}  // namespace nn
}  // namespace retape
