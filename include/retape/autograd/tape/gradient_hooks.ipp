#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "retape/autograd/diagnostics/anomaly.hpp"
#include "retape/autograd/tape/gradient_hooks.hpp"
#include "retape/autograd/tape/variable.hpp"

namespace retape {

namespace detail {

RETAPE_INLINE void refuse_inside_hook(std::string_view op) {
  require(!in_gradient_hook, op,
          "a gradient hook cannot call this, since the gradients are not complete yet; call it "
          "after backward(), or return the new gradient from the hook");
}

RETAPE_INLINE Variable run_hooks(const GradientHooks& hooks, Variable gradient, double weight,
                                 bool detect) {
  const ScopedValue inside(in_gradient_hook, true);
  const ScopedValue origin(current_origin(), {});
  bool replaced = false;
  // The list is copied, since a hook may remove itself or register another.
  for (const std::shared_ptr<GradientHook>& hook : GradientHooks(hooks)) {
    Variable result = (*hook)(gradient, weight);
    if (!result.array.defined()) continue;
    require(result.shape() == gradient.shape(), "register_hook",
            "a hook was given a gradient of shape ", gradient.shape(), " and returned one of ",
            result.shape(), "; they must be equal");
    if (detect && has_nan(result.array)) {
      fail("DetectAnomaly", "the hook on a tensor of shape ", result.shape(), " returned a NaN");
    }
    gradient = std::move(result);
    replaced = true;
  }
  return replaced ? std::move(gradient) : Variable();
}

RETAPE_INLINE void run_hooks(const GradientHooks& hooks, GradientSum& total, double weight,
                             bool detect) {
  // A rehearsal has no data to show, so a budget measures a hook's memory when it really runs.
  if (hooks.empty() || !total.defined() || rehearsing()) return;
  const ArrayType& wide = total.type().widened();
  Variable result = run_hooks(
      hooks, Variable(total.type() == wide ? total.snapshot() : total.total().copied(wide)), weight,
      detect);
  if (!result.array.defined()) return;
  total.take();
  total.add(std::move(result.array));
}

}  // namespace detail

RETAPE_INLINE RemovableHandle::RemovableHandle(std::shared_ptr<detail::GradientHooks>& hooks,
                                               detail::GradientHook hook) {
  if (!hooks) hooks = std::make_shared<detail::GradientHooks>();
  hooks_ = hooks;
  hook_ = hooks->emplace_back(std::make_shared<detail::GradientHook>(std::move(hook)));
}

RETAPE_INLINE void RemovableHandle::remove() const {
  if (const auto hooks = hooks_.lock()) std::erase(*hooks, hook_.lock());
}

}  // namespace retape
