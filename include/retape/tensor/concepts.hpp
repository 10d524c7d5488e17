// The concepts that tensors, expressions, parameters and buffers satisfy.
#pragma once

#include <concepts>
#include <type_traits>

#include "retape/core/device.hpp"
#include "retape/core/dtype.hpp"

namespace retape {

template <Element T, DeviceTag Device = Cpu>
class Tensor;

namespace detail {
struct TensorLikeBase {};
}  // namespace detail

/// A Tensor, an expression, a Parameter or a Buffer.
template <class X>
concept TensorLike = std::derived_from<std::remove_cvref_t<X>, detail::TensorLikeBase>;

/// The element type, the device and the Tensor type of anything tensor-like.
template <TensorLike X>
using ElementOf = typename std::remove_cvref_t<X>::value_type;

template <TensorLike X>
using DeviceOf = typename std::remove_cvref_t<X>::device_type;

template <TensorLike X>
using TensorOf = Tensor<ElementOf<X>, DeviceOf<X>>;

/// What can have a gradient.
template <class X>
concept FloatingTensor = TensorLike<X> && Floating<ElementOf<X>>;

/// A mask.
template <class X>
concept BoolTensor = TensorLike<X> && std::same_as<ElementOf<X>, bool>;

/// Indices or labels, of any integer type.
template <class X>
concept IndexTensor = TensorLike<X> && !BoolTensor<X> &&
                      std::is_integral_v<ElementOf<X>>;  // these are integers: use cast<Index>

namespace detail {

/// An assertion, not a constraint: it gives one line instead of a list of candidates.
template <TensorLike First, TensorLike... Rest>
constexpr bool check_same_type() {
  constexpr bool same = (std::same_as<TensorOf<First>, TensorOf<Rest>> && ...);
  static_assert(same, "retape: mixed element types or devices; convert with cast<T> or to<Device>");
  return same;
}

template <TensorLike First, TensorLike... Rest>
constexpr bool check_same_device() {
  constexpr bool same = (std::same_as<DeviceOf<First>, DeviceOf<Rest>> && ...);
  static_assert(same, "retape: mixed devices; convert with to<Device>");
  return same;
}

}  // namespace detail
}  // namespace retape
