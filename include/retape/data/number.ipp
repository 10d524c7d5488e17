#pragma once

#include <charconv>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>

#include "retape/data/number.hpp"
#include "retape/data/shard/braces.hpp"
#include "retape/data/text_file.hpp"

namespace retape::detail {

/// Whether the comma may as well set off thousands: "1,250", but not "0,250" or "1,25".
inline bool may_group_thousands(std::string_view number) {
  if (number.starts_with('-')) number.remove_prefix(1);
  const std::size_t comma = number.find(',');
  return comma >= 1 && comma <= 3 && number.size() == comma + 4 && number.front() != '0' &&
         number.find_first_of("eE") == std::string_view::npos;
}

}  // namespace retape::detail

namespace retape::data {

RETAPE_INLINE std::optional<double> parse_number(std::string_view cell) {
  constexpr std::string_view minus_sign = "\xE2\x88\x92";
  cell = detail::trim(cell);
  const bool is_percentage = cell.ends_with('%');
  if (is_percentage) cell = detail::trim(cell.substr(0, cell.size() - 1));

  std::string number(cell);
  if (number.starts_with(minus_sign)) number.replace(0, minus_sign.size(), 1, '-');
  if (number.starts_with('+') && !number.starts_with("+-")) number.erase(0, 1);
  if (detail::may_group_thousands(number)) return std::nullopt;
  if (const std::size_t comma = number.find(','); comma != std::string::npos) number[comma] = '.';
  if (is_percentage) number += "e-2";  // a division would round twice

  double value = 0;
  const char* end = number.data() + number.size();
  const auto [stop, error] = std::from_chars(number.data(), end, value);
  if (error != std::errc{} || stop != end || !std::isfinite(value)) return std::nullopt;
  return value;
}

RETAPE_INLINE std::optional<Index> parse_index(std::string_view text) {
  return detail::natural_number(text);
}

}  // namespace retape::data
