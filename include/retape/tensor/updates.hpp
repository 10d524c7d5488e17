// The updates in place of parameters and buffers: copy_, add_, lerp_ and clamp_.
#pragma once

#include "retape/tensor/arithmetic.hpp"
#include "retape/tensor/cast.hpp"
#include "retape/tensor/comparison.hpp"
#include "retape/tensor/selection.hpp"

namespace retape::detail {

/// Returns an array of T or of its wide type as a tensor of the wide type.
template <Element T, DeviceTag Device>
Tensor<Wide<T>, Device> wide_constant(const Array& array) {
  return constant<Wide<T>, Device>(array.type->wide != nullptr ? array.copied(*array.type->wide)
                                                               : array);
}

/// The base of parameters and buffers.
struct Updatable {};

/// Returns the elements of `x`, from its master if it has one.
template <TensorLike X>
Array precise_array(const X& x) {
  Array array = variable_of(x).array;
  if constexpr (std::derived_from<X, Updatable>) array = Access::state(x)->precise();
  return array;
}

/// The updates in place that parameters and buffers share. None of them is recorded. `Self`
/// supplies a private `state()`.
template <class Self, Element T, DeviceTag Device>
class InPlaceUpdates : public Updatable {
 public:
  /// `source` is broadcast. It may have the wide type, which a master takes without rounding. A
  /// 16-bit tensor leaves the master alone wherever it equals the present value, so that
  /// `p.copy_(p * mask)` keeps the small updates of the other elements.
  template <TensorLike X>
  Self& copy_(const X& source) {
    check_source<X>();
    if constexpr (Half<T> && !std::derived_from<X, Updatable>) {
      if constexpr (Half<ElementOf<X>>) {
        if (self().state().has_master()) return set_changed_elements(variable_of(source).array);
      } else if constexpr (is_16_bit_parameter<Self>) {
        self().state().refuse_rounded_update();
      }
    }
    return set(precise_array(source));
  }

  /// Adds `alpha * other`. Like `lerp_`, it gives a 16-bit value an fp32 master for good, so that
  /// small steps add up.
  template <FloatingTensor X>
  Self& add_(const X& other, double alpha = 1) {
    check_source<X>();
    if constexpr (requires { self().state().gradient; }) {
      self().state().require_complete_gradient("add_");
      self().state().note_update_by_hand();  // its gradient may have been cleared already
    }
    const NoGrad no_grad;
    return accumulate(widened() + precisely(other) * alpha);
  }

  /// Moves the fraction `weight` of the way to `end`, as a moving average does.
  template <FloatingTensor X>
  Self& lerp_(const X& end, double weight) {
    check_source<X>();
    const NoGrad no_grad;
    return accumulate(lerp(widened(), precisely(end), weight));
  }

  Self& clamp_(double min, double max)
    requires Floating<T>
  {
    return set(precise_array(clamp(widened(), min, max)));
  }

 private:
  friend Self;
  InPlaceUpdates() = default;

  template <TensorLike X>
  static void check_source() {
    if constexpr (!std::same_as<TensorOf<X>, Tensor<Wide<T>, Device>>) check_same_type<Self, X>();
  }

  Self& self() { return static_cast<Self&>(*this); }

  Array broadcast(const Array& source) {
    require(try_broadcast(source.shape(), self().shape()) == self().shape(), "copy_", "shape ",
            source.shape(), " does not broadcast to ", self().shape());
    return source.viewed(source.layout.expanded(self().shape()));
  }

  Self& set(const Array& source) {
    self().state().assign(broadcast(source));
    return self();
  }

  Self& set_changed_elements(const Array& source) {
    const auto next = wide_constant<T, Device>(broadcast(source));
    // The value is read through the master, so that a parameter that was never loaded can be set.
    const auto present =
        wide_constant<T, Device>(self().state().precise().copied(array_type<T, Device>));
    return set(precise_array(where(next == present, widened(), next)));
  }

  Tensor<Wide<T>, Device> widened() { return wide_constant<T, Device>(precise_array(self())); }

  template <FloatingTensor X>
  static auto precisely(const X& x) {
    if constexpr (std::derived_from<X, Updatable>) {
      return wide_constant<T, Device>(precise_array(x));
    } else {
      return cast<Wide<T>>(x);
    }
  }

  template <FloatingTensor X>
  Self& accumulate(const X& result) {
    self().state().keep_master();
    return set(precise_array(result));
  }
};

}  // namespace retape::detail
