// Text for messages and for the summary.
#pragma once

#include <sstream>
#include <string>
#include <string_view>

#include <retape/core/error.hpp>

namespace trainer {

namespace rt = retape;

/// The parts, one after the other, as a stream prints them.
std::string join(const auto&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// Throws an error that reads "place: parts...", as `rt::require` does.
[[noreturn]] void fail(std::string_view place, const auto&... parts) {
  throw rt::Error(join(place, ": ", parts...));
}

}  // namespace trainer
