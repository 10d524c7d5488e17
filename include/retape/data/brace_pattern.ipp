#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "retape/data/brace_pattern.hpp"
#include "retape/data/shard/braces.hpp"

namespace retape::data {

RETAPE_INLINE std::vector<std::string> expand_braces(std::string_view pattern) {
  std::vector<std::string> names;
  names.reserve(detail::measure_braces(pattern).names);
  for (const std::string_view text : detail::split_at(pattern, "::")) {
    const detail::BracePattern part(text);
    for (Index k = 0; k < part.count(); ++k) names.push_back(part[k]);
  }
  return names;
}

}  // namespace retape::data
