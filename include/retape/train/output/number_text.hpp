// Numbers for people to read.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <cstdio>
#include <string>

namespace retape::detail::training {

/// NaN, which is the mean of nothing, reads "none".
inline std::string fixed(double value, int decimals) {
  if (std::isnan(value)) return "none";
  std::array<char, 64> text{};
  std::snprintf(text.data(), text.size(), "%.*f", decimals, value);
  return text.data();
}

inline std::string mebibytes(std::size_t bytes) {
  return fixed(static_cast<double>(bytes) / (1U << 20U), 1) + " MiB";
}

/// "4:05", or "1:04:05" from an hour on.
inline std::string clock_time(double seconds) {
  const auto whole = static_cast<long long>(seconds);
  const auto padded = [](long long part) {
    return (part < 10 ? ":0" : ":") + std::to_string(part);
  };
  if (whole < 3600) return std::to_string(whole / 60) + padded(whole % 60);
  return std::to_string(whole / 3600) + padded(whole / 60 % 60) + padded(whole % 60);
}

}  // namespace retape::detail::training
