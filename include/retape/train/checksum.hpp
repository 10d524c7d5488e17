// Checksums of samples, by which a run notices other data on another rank or after resuming.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>
#include <tuple>
#include <type_traits>

#include "retape/nn/aggregate_fields.hpp"
#include "retape/tensor/tensor.hpp"

namespace retape {

namespace detail::training {

/// A type whose bytes are its value.
template <class T>
concept Number = std::is_arithmetic_v<T> || std::is_enum_v<T> || Element<T>;

template <class R>
concept NumberRange = std::ranges::contiguous_range<R> && std::ranges::sized_range<R> &&
                      Number<std::ranges::range_value_t<R>>;

/// A path or a JSON value is a range of its own type, and would be walked without end.
template <class R>
concept Container = std::ranges::range<const R> && !std::same_as<std::ranges::range_value_t<R>, R>;

std::uint32_t checksum_of_bytes(std::span<const std::byte> bytes, std::uint32_t sum);

}  // namespace detail::training

namespace train {

/// The CRC-32 of a vector, array or string of numbers, continued from `sum`. It is the same in
/// every build.
template <detail::training::NumberRange R>
std::uint32_t checksum_of(const R& values, std::uint32_t sum = 0) {
  return detail::training::checksum_of_bytes(std::as_bytes(std::span(values)), sum);
}

}  // namespace train

namespace detail::training {

/// Adds the numbers, tensors and texts inside `x` to `sum`. Returns false if `x` has a part that it
/// cannot look into, such as a pointer or a class with private members.
template <class X>
bool add_contents([[maybe_unused]] const X& x, [[maybe_unused]] std::uint32_t& sum) {
  [[maybe_unused]] const auto add_all = [&](const auto&... parts) {
    return (add_contents(parts, sum) && ...);
  };
  if constexpr (Number<X>) {
    sum = train::checksum_of(std::span(&x, 1), sum);
    return true;
  } else if constexpr (TensorLike<X>) {
    const TensorOf<X> tensor = x;
    return !tensor.defined() || add_contents(tensor.to_vector(), sum);
  } else if constexpr (NumberRange<const X>) {
    sum = train::checksum_of(x, sum);
    return true;
  } else if constexpr (Container<X>) {
    bool known = true;
    for (const auto& part : x)
      known = known && add_contents<std::ranges::range_value_t<X>>(part, sum);
    return known;
  } else if constexpr (requires { x.has_value() && &*x; }) {
    return !x.has_value() || add_contents(*x, sum);
  } else if constexpr (requires {
                         std::tuple_size<X>::value;
                         std::get<0>(x);
                       }) {
    return std::apply(add_all, x);
  } else {
    bool known = false;
    with_known_fields(x, [&](const auto&... fields) { known = add_all(fields...); });
    return known;
  }
}

}  // namespace detail::training
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/train/checksum.ipp"
#endif
