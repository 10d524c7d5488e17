// Compares file names and extensions in any letter case.
#pragma once

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <string>
#include <string_view>

namespace retape::detail {

/// Compares in any letter case. The candidates are in lower case.
inline bool is_named(const std::filesystem::path& name,
                     std::initializer_list<std::string_view> candidates) {
  std::string lower = name.string();
  for (char& letter : lower) {
    if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
  }
  return std::ranges::find(candidates, lower) != candidates.end();
}

}  // namespace retape::detail

namespace retape::data {

/// Whether the file's extension is one of `extensions`, such as {".json"}, in any letter case.
inline bool has_extension(const std::filesystem::path& file,
                          std::initializer_list<std::string_view> extensions) {
  return detail::is_named(file.extension(), extensions);
}

}  // namespace retape::data
