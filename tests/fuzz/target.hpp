// What each fuzz target defines, and what it may use.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/files.hpp"

namespace fuzz {

std::vector<std::string> seeds();

/// A retape::Error is a clean refusal. Any other exception is a finding.
void run(std::string_view input);

inline void expect(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "expected: " << what << '\n';
  std::abort();
}

/// What stands before the first zero byte, and what follows it.
inline std::pair<std::string_view, std::string_view> split(std::string_view input) {
  const std::size_t zero = input.find('\0');
  return {input.substr(0, zero), zero < input.size() ? input.substr(zero + 1) : ""};
}

inline std::filesystem::path scratch_path(const std::string& name) {
  static const retape::testing::ScratchFolder folder;
  return folder / name;
}

inline std::filesystem::path scratch_file(const std::string& name, std::string_view bytes) {
  std::filesystem::path path = scratch_path(name);
  std::filesystem::remove(path);  // overwriting makes some file systems wait for the disk
  retape::testing::write_file(path, bytes);
  return path;
}

}  // namespace fuzz
