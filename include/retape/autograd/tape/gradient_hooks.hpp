// The functions that `register_hook` attaches to a leaf or to an op's output. GradientFlow decides
// when they run.
#pragma once

#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "retape/autograd/tape/gradient_sum.hpp"

namespace retape {

namespace detail {

struct Access;
struct Variable;

/// Gets a gradient in its wide type, which is `weight` times the loss's (see `Seed::weight`).
/// Returns its replacement, or an undefined tensor to leave it as it is.
using GradientHook = std::function<Variable(const Variable& gradient, double weight)>;

/// One tensor's hooks, in the order of their registration.
using GradientHooks = std::vector<std::shared_ptr<GradientHook>>;

inline bool has_hooks(const std::shared_ptr<GradientHooks>& hooks) {
  return hooks && !hooks->empty();
}

/// True while the calling thread is inside a hook.
inline thread_local bool in_gradient_hook = false;

/// While a hook runs, the gradients lack part of this pass, so nothing may use or change them.
void refuse_inside_hook(std::string_view op);

/// Passes a gradient of the wide type through each hook. The result is undefined if no hook
/// replaced it. With `detect`, a hook that returns a NaN throws.
Variable run_hooks(const GradientHooks& hooks, Variable gradient, double weight, bool detect);

/// Does the same to a total, in place.
void run_hooks(const GradientHooks& hooks, GradientSum& total, double weight, bool detect);

}  // namespace detail

/// What `register_hook` returns. As in PyTorch, the hook stays when its handle is destroyed.
class RemovableHandle {
 public:
  /// A handle to no hook.
  RemovableHandle() = default;

  /// Does nothing if the hook is removed already, or if its tensor is gone.
  void remove() const;

 private:
  friend detail::Access;

  RemovableHandle(std::shared_ptr<detail::GradientHooks>& hooks, detail::GradientHook hook);

  std::weak_ptr<detail::GradientHooks> hooks_;
  std::weak_ptr<detail::GradientHook> hook_;
};

}  // namespace retape
