// The element types of tensors, and the conversions between them.
#pragma once

#include <array>
#include <bit>
#include <concepts>
#include <string_view>
#include <type_traits>

#include "retape/core/half.hpp"

namespace retape {

namespace detail {
template <class T>
concept Half = std::same_as<T, bf16> || std::same_as<T, fp16>;
}  // namespace detail

/// The element types that can have a gradient.
template <class T>
concept Floating = std::same_as<T, float> || std::same_as<T, double> || detail::Half<T>;

/// What a tensor can hold.
template <class T>
concept Element = Floating<T> || std::integral<T>;

/// A plain number, as in `x * 0.5`.
template <class T>
concept Scalar = Element<std::remove_cvref_t<T>>;

/// The type of sums, losses, master weights and leaf gradients: float for 16-bit T, else T.
template <Element T>
using Wide = std::conditional_t<detail::Half<T>, float, T>;

namespace detail {

template <Element To, Element From>
RETAPE_HOST_DEVICE constexpr To convert(From value) {
  if constexpr (std::same_as<To, From>) {
    return value;
  } else {
    return static_cast<To>(static_cast<Wide<To>>(static_cast<Wide<From>>(value)));
  }
}

template <Element T>
constexpr std::string_view element_name() {
  constexpr std::array signed_names{"int8", "int16", "int32", "int64"};
  constexpr std::array unsigned_names{"uint8", "uint16", "uint32", "uint64"};
  if (std::same_as<T, float>) return "float";
  if (std::same_as<T, double>) return "double";
  if (std::same_as<T, bf16>) return "bf16";
  if (std::same_as<T, fp16>) return "fp16";
  if (std::same_as<T, bool>) return "bool";
  return (std::is_signed_v<T> ? signed_names : unsigned_names)[std::countr_zero(sizeof(T))];
}

}  // namespace detail
}  // namespace retape
