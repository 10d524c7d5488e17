// Dynamic loss scaling for fp16, as `torch.amp.GradScaler` has it.
#pragma once

#include <optional>
#include <unordered_map>

#include "retape/optim/optimizer.hpp"
#include "retape/tensor/arithmetic.hpp"
#include "retape/tensor/cast.hpp"

namespace retape::optim {

struct GradScalerOptions {
  double init_scale = 65536;
  double growth_factor = 2;
  double backoff_factor = 0.5;
  /// The scale grows after this many steps in a row without an overflow.
  Index growth_interval = 2000;
  /// With false, `step` simply steps and everything else does nothing.
  bool enabled = true;
};

/// Dynamic loss scaling, which keeps small fp16 gradients from becoming zero:
/// `scaler.scale(loss).backward(); scaler.step(optimizer); scaler.update();`
class GradScaler {
 public:
  explicit GradScaler(GradScalerOptions options = {});

  /// Returns the current scale, which is 1 if the scaler is not enabled.
  double get_scale() const { return scale_; }

  /// Returns the loss times the scale, in the wide type.
  template <FloatingTensor X>
  Tensor<Wide<ElementOf<X>>, DeviceOf<X>> scale(const X& loss) const {
    return cast<Wide<ElementOf<X>>>(loss) * scale_;
  }

  /// Divides the gradients by the scale, so that they can be clipped before `step`.
  void unscale_(Optimizer& optimizer);

  /// Steps unless a gradient overflowed, and returns whether it stepped.
  bool step(Optimizer& optimizer);

  /// Ends the step. The scale shrinks after an overflow, and grows after many steps without one.
  void update();

 private:
  friend detail::Resumption;

  /// What has happened to one optimizer since the last `update`.
  struct Unscaled {
    GradNorm norm;
    std::optional<bool> known_finite{};
    bool stepped = false;

    /// Reading the norm waits for a GPU, so it is read late, and once.
    bool finite();
  };

  GradScalerOptions options_;
  double scale_;
  Index growth_tracker_ = 0;  // steps since the last overflow or growth
  std::unordered_map<const Optimizer*, Unscaled> unscaled_;
};

}  // namespace retape::optim

#ifndef RETAPE_COMPILED
#include "retape/optim/grad_scaler.ipp"
#endif
