// What an optimizer hands to a backend. A backend runs any element-wise rule, and knows none by
// name.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>

#include "retape/core/math.hpp"
#include "retape/core/shape.hpp"

namespace retape::detail {

/// An element-wise rule may keep this many tensors for each parameter.
inline constexpr std::size_t max_element_states = 8;

/// The 16-bit type of a parameter is a run-time value, so that a rule is compiled once for float,
/// bf16 and fp16 parameters.
enum class Rounding : std::uint8_t { none, to_bf16, to_fp16 };

/// The arrays of one parameter, or of a range of it, in an element-wise update. All are aligned to
/// 16 bytes, and all but `rounded` have the parameter's wide type.
struct UpdateTask {
  Index count = 0;
  void* weights = nullptr;  ///< the fp32 master, if the parameter has 16 bits
  void* rounded = nullptr;  ///< the 16-bit value, which receives the rounded master
  Rounding rounding = Rounding::none;
  const void* gradient = nullptr;
  /// A state that is null is not kept: the rule reads zeros, and its writes are discarded.
  std::array<void*, max_element_states> state{};
};

/// Returns the factor that shrinks gradients to `max_norm`. It is 1 if they are within that norm,
/// or if their norm is not finite.
RETAPE_HOST_DEVICE inline double clip_factor(double sum_of_squares, double max_norm) {
  const double factor = max_norm / (std::sqrt(sum_of_squares) + 1e-6);
  return sum_of_squares < math::infinity<double> && factor < 1 ? factor : 1;
}

}  // namespace retape::detail
