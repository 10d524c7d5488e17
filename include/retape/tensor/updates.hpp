#pragma once

#include "retape/tensor/arithmetic.hpp"
#include "retape/tensor/cast.hpp"
#include "retape/tensor/selection.hpp"

namespace retape::detail {

/// An array of T or its wide type, as a tensor of the wide one.
template <Element T, DeviceTag Device>
Tensor<Wide<T>, Device> wide_constant(const Array& array) {
  return constant<Wide<T>, Device>(array.type->wide != nullptr ? array.copied(*array.type->wide)
                                                               : array);
}

/// The updates in place that parameters and buffers share. None of them is recorded. `Self`
/// supplies a private `precise()` and `assign(array)`.
template <class Self, Element T, DeviceTag Device>
class InPlaceUpdates {
 public:
  /// `source` is broadcast. It may have the wide type, which a master takes without rounding.
  template <TensorLike X>
  Self& copy_(const X& source) {
    check_source<X>();
    const Array array = variable_of(source).array;
    require(try_broadcast(array.shape(), self().shape()) == self().shape(), "copy_", "shape ",
            array.shape(), " does not broadcast to ", self().shape());
    self().assign(array.viewed(array.layout.expanded(self().shape())));
    return self();
  }

  /// Adds `alpha * other`. Like the next two, it starts from the master, so small steps add up.
  template <FloatingTensor X>
  Self& add_(const X& other, double alpha = 1) {
    check_source<X>();
    const NoGrad no_grad;
    return copy_(widened() + cast<Wide<T>>(other) * alpha);
  }

  /// Moves the fraction `weight` of the way to `end`, as a moving average does.
  template <FloatingTensor X>
  Self& lerp_(const X& end, double weight) {
    check_source<X>();
    const NoGrad no_grad;
    return copy_(lerp(widened(), cast<Wide<T>>(end), weight));
  }

  Self& clamp_(double min, double max)
    requires Floating<T>
  {
    return copy_(clamp(widened(), min, max));
  }

 private:
  friend Self;
  InPlaceUpdates() = default;

  template <TensorLike X>
  static void check_source() {
    if constexpr (!std::same_as<TensorOf<X>, Tensor<Wide<T>, Device>>) check_same_type<Self, X>();
  }

  Self& self() { return static_cast<Self&>(*this); }

  Tensor<Wide<T>, Device> widened() {
    require(self().defined(), "Tensor", "it is undefined: default-constructed or moved from");
    return wide_constant<T, Device>(self().precise());
  }
};

}  // namespace retape::detail
