// How an op tells the tape which of its inputs and outputs to save for backward.
#pragma once

#include <algorithm>
#include <cstdint>

namespace retape {

namespace detail {
/// Positions from 63 up share one bit, which can only make more be saved than is needed.
constexpr std::uint64_t position_bit(int position) {
  return std::uint64_t{1} << static_cast<unsigned>(std::min(position, 63));
}
}  // namespace detail

/// Which of an op's inputs need a gradient: `wanted[0]`.
struct Wanted {
  std::uint64_t bits = 0;  ///< bit i is for input i

  constexpr bool operator[](int input) const { return (bits & detail::position_bit(input)) != 0; }
};

/// The values that an op's backward reads: `Reads{}.input(0, wanted[1]).output()`.
/// The tape saves these, and backward gets the bytes of nothing else.
struct Reads {
  std::uint64_t inputs = 0;
  std::uint64_t outputs = 0;

  static constexpr Reads everything() { return {~std::uint64_t{0}, ~std::uint64_t{0}}; }

  constexpr Reads input(int position, bool only_if = true) const {
    return {inputs | (only_if ? detail::position_bit(position) : 0), outputs};
  }
  constexpr Reads output(int position = 0, bool only_if = true) const {
    return {inputs, outputs | (only_if ? detail::position_bit(position) : 0)};
  }

  constexpr bool has_input(int position) const {
    return (inputs & detail::position_bit(position)) != 0;
  }
  constexpr bool has_output(int position) const {
    return (outputs & detail::position_bit(position)) != 0;
  }
};

}  // namespace retape
