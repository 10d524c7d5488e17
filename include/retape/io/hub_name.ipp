// The bodies of hub_name.hpp.
#pragma once

#include <algorithm>
#include <cstddef>

#include "retape/io/hub_name.hpp"

namespace retape::io {

RETAPE_INLINE bool is_hub_name(std::string_view text) {
  const auto in_word = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  const auto is_part = [&](std::string_view part) {
    return !part.empty() && part.size() <= 96 && in_word(part.front()) && in_word(part.back()) &&
           std::ranges::all_of(part, [&](char c) { return in_word(c) || c == '-' || c == '.'; });
  };
  constexpr std::size_t nowhere = std::string_view::npos;
  const std::size_t slash = text.find('/');
  return slash != nowhere && is_part(text.substr(0, slash)) && is_part(text.substr(slash + 1)) &&
         text.find("--") == nowhere && text.find("..") == nowhere && !text.ends_with(".git");
}

}  // namespace retape::io
