// Copies of files and folders that a crash leaves whole or absent.
#pragma once

#include <filesystem>

#include "retape/io/files/durable_folder.hpp"
#include "retape/io/files/mapped_file.hpp"

namespace retape::detail {

/// Copies a file, or a folder file by file.
inline void copy_files(const std::filesystem::path& from, const std::filesystem::path& to) {
  if (std::filesystem::is_regular_file(from)) {
    write_file_durably(to, MappedFile(from, "output").text());
  } else if (std::filesystem::is_directory(from)) {
    create_folder(to);
    for (const std::filesystem::path& name : names_in(from)) copy_files(from / name, to / name);
  }
}

/// Copies a folder whose files are never changed in place, by hard links where they work.
/// `commit_file` is as for a DurableFolder.
inline void share_folder(const std::filesystem::path& folder, const std::filesystem::path& copy,
                         const std::filesystem::path& commit_file = {}) {
  DurableFolder durable(copy, commit_file);
  for (const std::filesystem::path& file : names_in(folder)) {
    const std::filesystem::path from = folder / file;
    const std::filesystem::path to = durable.staging() / file;
    if (is_partial(file)) continue;
    if (!std::filesystem::is_symlink(from) && link_files(from, to)) continue;
    std::filesystem::remove_all(to);
    copy_files(from, to);
  }
  sync_entry(durable.staging() / ".");
  durable.commit();
}

}  // namespace retape::detail
