// Replaces several files of a folder at once, so that a crash leaves all the old or all the new.
#pragma once

#include <fcntl.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <system_error>
#include <utility>
#include <vector>

#include "retape/io/files/durable_file.hpp"
#include "retape/io/files/file_tree.hpp"

namespace retape::detail {

/// Durable files go into `staging()`, and `commit` puts them into the folder.
class DurableFolder {
 public:
  using Path = std::filesystem::path;
  using Names = std::vector<Path>;

  /// `commit_file` names a file without which no program uses the folder. Where the folder cannot
  /// be swapped whole, that file is removed first and replaced last, so that a crash in between
  /// leaves a folder that does not load.
  explicit DurableFolder(const Path& path, Path commit_file = {})
      : commit_file_(std::move(commit_file)),
        path_(resolved(path)),
        beside_(partial_path(path_)),
        // A folder that exists may be a mount point, or lie in one that cannot be written.
        staging_(std::filesystem::is_directory(path_) ? partial_path(path_ / "files") : beside_) {
    clear();
    create_folder(staging_);
  }
  DurableFolder(const DurableFolder&) = delete;
  DurableFolder& operator=(const DurableFolder&) = delete;
  ~DurableFolder() { clear(); }

  const Path& staging() const { return staging_; }

  /// The folder loses the entries that are `stale` and not staged, and keeps its others.
  void commit(const Names& stale = {}) {
    if (staging_ == beside_) return move(staging_, path_);
    Names changed = names_in(staging_);
    Names replaced = changed;
    std::erase_if(changed, [&](const Path& name) { return is_unchanged(name); });
    for (const Path& name : stale) {
      if (!has_entry(path_ / name) || has_entry(staging_ / name) || path_ / name == staging_) {
        continue;
      }
      changed.push_back(name);
      replaced.push_back(name);
    }
    const bool one_rename =
        changed.empty() || (changed.size() == 1 && !is_real_folder(path_ / changed[0]));
    if (one_rename || !exchange(replaced)) replace_in_place(changed, !one_rename);
  }

 private:
  static Path resolved(const Path& path) {
    std::error_code error;
    const Path whole = std::filesystem::weakly_canonical(std::filesystem::absolute(path), error);
    check_written(error, path);
    return (whole / "").parent_path();
  }

  static void move(const Path& from, const Path& to) {
    check_written(rename(from.c_str(), to.c_str()) == 0, to);
    sync_entry(to);
  }

  /// A large file counts as changed, because comparing it would cost more than it saves.
  bool is_unchanged(const Path& name) const {
    const Path file = staging_ / name;
    return !is_real_folder(file) && std::filesystem::file_size(file) < (1U << 20U) &&
           holds_files(path_ / name, file);
  }

  /// Swaps the folder for one with the staged files and links to those that stay. Returns false,
  /// with the folder unchanged, where that cannot be done: a mount point, the working directory or
  /// NFS.
  bool exchange(const Names& replaced) {
    std::error_code error;
    if (is_inside(std::filesystem::current_path(error), path_)) return false;
    if (rename(staging_.c_str(), beside_.c_str()) != 0) return false;
    staging_ = beside_;
    const auto stays = [&](const Path& name) { return std::ranges::count(replaced, name) == 0; };
    for (const Path& name : names_in(path_)) {
      if (stays(name) && !link_files(path_ / name, beside_ / name)) return false;
    }
    std::filesystem::permissions(beside_, std::filesystem::status(path_).permissions(), error);
    sync_folders(beside_);
    if (renameat2(AT_FDCWD, beside_.c_str(), AT_FDCWD, path_.c_str(), RENAME_EXCHANGE) != 0) {
      return false;
    }
    sync_entry(path_);
    // Another program may be working in a subfolder, or have added a file since it was linked.
    for (const Path& name : names_in(beside_)) {
      if (!stays(name)) continue;
      renameat2(AT_FDCWD, (beside_ / name).c_str(), AT_FDCWD, (path_ / name).c_str(),
                has_entry(path_ / name) ? RENAME_EXCHANGE : 0);
    }
    return true;
  }

  /// If it is `guarded`, the commit file is absent while old and new files are mixed.
  void replace_in_place(Names changed, bool guarded) const {
    if (guarded && !commit_file_.empty() && has_entry(staging_ / commit_file_)) {
      std::erase(changed, commit_file_);
      changed.emplace_back(commit_file_);
      remove(commit_file_);
    }
    for (const Path& name : changed) {
      const bool staged = has_entry(staging_ / name);
      if (!staged || is_real_folder(staging_ / name)) remove(name);
      if (staged) move(staging_ / name, path_ / name);
    }
  }

  void remove(const Path& name) const {
    std::error_code error;
    std::filesystem::remove_all(path_ / name, error);
    check_written(error, path_ / name);
    sync_entry(path_ / name);
  }

  static void sync_folders(const Path& folder) {
    sync_entry(folder / ".");
    for (const Path& name : names_in(folder)) {
      if (is_real_folder(folder / name)) sync_folders(folder / name);
    }
  }

  void clear() const {
    std::error_code ignored;
    std::filesystem::remove_all(staging_, ignored);
    std::filesystem::remove_all(beside_, ignored);
  }

  Path commit_file_;
  Path path_;
  Path beside_;
  Path staging_;
};

}  // namespace retape::detail
