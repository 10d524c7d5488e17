// Parses the numbers in the cells of a table. Needs ICU (the CMake target retape::text).
#pragma once

#include <optional>
#include <string_view>

#include "retape/core/shape.hpp"

namespace retape::data {

/// Returns the finite number in a cell such as "0.8", " 0,8 ", "8e-1" or "80%", whatever the
/// locale. It returns nothing for any other text, and for "1,250", which has two readings.
std::optional<double> parse_number(std::string_view cell);

/// The whole number of 0 or more that `text` spells in decimal digits, with nothing around them.
std::optional<Index> parse_index(std::string_view text);

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/number.ipp"
#endif
