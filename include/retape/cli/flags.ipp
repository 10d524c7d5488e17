// The bodies of flags.hpp.
#pragma once

#include <cmath>
#include <cstdlib>
#include <map>

#include "retape/cli/flags.hpp"

namespace retape::cli {

RETAPE_INLINE CLI::Validator number(const std::string& rule,
                                    const std::function<bool(double)>& allowed) {
  const auto check = [=](const std::string& text) {
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    const bool good = !text.empty() && *end == '\0' && std::isfinite(value) && allowed(value);
    return good ? std::string() : "must be " + rule + ", but it is '" + text + "'";
  };
  return {check, ""};
}

RETAPE_INLINE CLI::Validator whole_number(Index low, Index high) {
  return number("a whole number from " + std::to_string(low) + " to " + std::to_string(high),
                [=](double x) { return x >= low && x <= high && x == std::floor(x); });
}

RETAPE_INLINE CLI::Validator byte_size() {
  const auto convert = [](std::string& text) -> std::string {
    const std::map<std::string, double> units{
        {"", 1},       {"b", 1},        {"k", 0x1p10},   {"kib", 0x1p10}, {"kb", 1e3},
        {"m", 0x1p20}, {"mib", 0x1p20}, {"mb", 1e6},     {"g", 0x1p30},   {"gib", 0x1p30},
        {"gb", 1e9},   {"t", 0x1p40},   {"tib", 0x1p40}, {"tb", 1e12}};
    char* rest = nullptr;
    const double count = std::strtod(text.c_str(), &rest);
    const auto unit = units.find(CLI::detail::to_lower(CLI::detail::trim_copy(rest)));
    const double bytes = unit != units.end() ? count * unit->second : 0;
    if (!(bytes >= 1 && bytes <= 0x1p50)) {
      return "must be a size from 1 byte to 1024TiB, such as 512MiB or 1.5GB, but it is '" + text +
             "'";
    }
    text = std::to_string(static_cast<Index>(bytes));
    return {};
  };
  return {convert, ""};
}

}  // namespace retape::cli
