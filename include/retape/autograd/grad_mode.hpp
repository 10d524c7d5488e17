// The switch that turns recording on the tape off for a thread.
#pragma once

#include <utility>

namespace retape {

namespace detail {

inline thread_local bool grad_enabled = true;

/// Gives a variable another value until the end of the scope.
template <class T>
class [[nodiscard]] ScopedValue {
 public:
  ScopedValue(T& variable, T value)
      : variable_(&variable), previous_(std::exchange(variable, std::move(value))) {}
  ScopedValue(const ScopedValue&) = delete;
  ScopedValue& operator=(const ScopedValue&) = delete;
  ~ScopedValue() { *variable_ = std::move(previous_); }

 private:
  T* variable_;
  T previous_;
};

}  // namespace detail

/// Returns false while the calling thread is inside a `NoGrad`.
inline bool is_grad_enabled() { return detail::grad_enabled; }

/// While in scope, the calling thread records nothing on the tape.
class [[nodiscard]] NoGrad {
  detail::ScopedValue<bool> mode_{detail::grad_enabled, false};
};

/// Records again inside a `NoGrad`, as a loss that takes a gradient itself must in an evaluation.
class [[nodiscard]] EnableGrad {
  detail::ScopedValue<bool> mode_{detail::grad_enabled, true};
};

}  // namespace retape
