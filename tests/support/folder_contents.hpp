#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "support/files.hpp"

namespace retape::testing {

/// A hash of each file under a folder, by its path there.
using FolderContents = std::map<std::string, std::size_t>;

/// Without what is hidden, such as a write that a kill has cut short. Empty if there is no folder.
inline FolderContents contents_of(const std::filesystem::path& folder) {
  FolderContents contents;
  if (!std::filesystem::exists(folder)) return contents;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    const std::string name = entry.path().lexically_relative(folder);
    if (!entry.is_regular_file() || ('/' + name).find("/.") != std::string::npos) continue;
    contents[name] = std::hash<std::string>()(read_file(entry.path()));
  }
  return contents;
}

/// Whether anything under a folder has a name that starts with a dot.
inline bool has_hidden_entries(const std::filesystem::path& folder) {
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with('.')) return true;
  }
  return false;
}

}  // namespace retape::testing
