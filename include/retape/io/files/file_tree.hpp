// Comparing and copying folders of files that are replaced whole, and never changed in place.
#pragma once

#include <algorithm>
#include <filesystem>
#include <system_error>
#include <vector>

#include "retape/io/files/mapped_file.hpp"

namespace retape::detail {

/// Unlike `std::filesystem::exists`, this is true of a link that leads nowhere.
inline bool has_entry(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

/// Whether `path` is a folder, and not a link to one.
inline bool is_real_folder(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_directory(std::filesystem::symlink_status(path, ignored));
}

/// The sorted names of a folder's entries. The caller may change the folder while it reads them.
inline std::vector<std::filesystem::path> names_in(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

/// Whether `whole` has the file `part`, or every file under the folder `part`, with the same bytes.
inline bool holds_files(const std::filesystem::path& whole, const std::filesystem::path& part) {
  namespace fs = std::filesystem;
  if (is_real_folder(part)) {
    return fs::is_directory(whole) && std::ranges::all_of(names_in(part), [&](const auto& name) {
             return holds_files(whole / name, part / name);
           });
  }
  if (!fs::is_regular_file(whole) || !fs::is_regular_file(part)) return false;
  if (fs::equivalent(whole, part)) return true;
  return fs::file_size(whole) == fs::file_size(part) &&
         MappedFile(whole, "compare").text() == MappedFile(part, "compare").text();
}

/// Copies a file or a folder by hard links, which take no time and no space. Returns false if the
/// file system refuses one.
inline bool link_files(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::error_code error;
  if (std::filesystem::is_symlink(from)) {
    std::filesystem::copy_symlink(from, to, error);
  } else if (!std::filesystem::is_directory(from)) {
    std::filesystem::create_hard_link(from, to, error);
  } else {
    std::filesystem::create_directory(to, from, error);
    return !error && std::ranges::all_of(names_in(from), [&](const auto& name) {
      return link_files(from / name, to / name);
    });
  }
  return !error;
}

/// Whether `path` is `folder` or lies under it, with links resolved.
inline bool is_inside(const std::filesystem::path& path, const std::filesystem::path& folder) {
  std::error_code absent;
  std::filesystem::path up = std::filesystem::canonical(path, absent);
  for (; up.has_relative_path(); up = up.parent_path()) {
    if (std::filesystem::equivalent(up, folder, absent)) return true;
  }
  return false;
}

}  // namespace retape::detail
