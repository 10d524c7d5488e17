// A subfolder earlier-N of a run's folder, which takes what a new run would overwrite.
#pragma once

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "retape/core/shape.hpp"
#include "retape/io/files/durable_copy.hpp"

namespace retape::detail::training {

/// Each member function takes the name of an entry of the run's folder. Whenever the process is
/// killed, that entry is whole in at least one of the two folders.
class EarlierRun {
 public:
  using Path = std::filesystem::path;

  /// Creates the subfolder. It reuses the newest one if a kill left nothing whole in it.
  explicit EarlierRun(Path run) : run_(std::move(run)), path_(numbered(run_, newest(run_))) {
    const bool unused = is_real_folder(path_) && std::ranges::all_of(names_in(path_), is_partial);
    if (unused) {
      std::filesystem::remove_all(path_);
    } else {
      path_ = numbered(run_, newest(run_) + 1);
    }
    create_folder(path_);
  }

  /// Whether the entry is already kept as it is now.
  static bool newest_has(const Path& run, const std::string& name) {
    return std::ranges::all_of(names_in(run / name), [&](const Path& file) {
      return is_partial(file) ||
             holds_files(numbered(run, newest(run)) / name / file, run / name / file);
    });
  }

  const Path& path() const { return path_; }

  void move(const std::string& name) const {
    // A relative link would lead elsewhere from here.
    if (std::filesystem::is_symlink(run_ / name)) {
      share(name);
      std::filesystem::remove(run_ / name);
      return;
    }
    std::error_code error;
    std::filesystem::rename(run_ / name, path_ / name, error);
    if (error) return share(name);  // a mount point cannot move
    sync_entry(path_ / name);
  }

  /// Copies a file that the run will change in place.
  void copy(const std::string& name) const { copy_files(run_ / name, path_ / name); }

  /// Keeps an entry that stays until it is replaced whole, by hard links where they work.
  void share(const std::string& name) const {
    if (std::filesystem::is_symlink(run_ / name)) {
      std::filesystem::create_symlink(std::filesystem::canonical(run_ / name), path_ / name);
      return sync_entry(path_ / name);
    }
    if (!std::filesystem::is_directory(run_ / name)) return copy(name);
    share_folder(run_ / name, path_ / name, "config.json");
  }

  /// Saves stay under checkpoints/, which may be on another disk. `target` lies in the run's
  /// folder.
  void link(const std::string& name, const Path& target) const {
    std::error_code no_links_here;  // the saves are kept all the same
    std::filesystem::create_directory_symlink(".." / target.lexically_relative(run_), path_ / name,
                                              no_links_here);
  }

 private:
  static constexpr std::string_view prefix = "earlier-";

  static Path numbered(const Path& run, Index number) { return run / join(prefix, number); }

  /// The highest number of such a subfolder, or 0 if there is none.
  static Index newest(const Path& run) {
    Index highest = 0;
    for (const Path& entry : names_in(run)) {
      const std::string& name = entry.native();
      int number = 0;
      if (name.starts_with(prefix)) {
        std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
      }
      highest = std::max<Index>(highest, number);
    }
    return highest;
  }

  Path run_;
  Path path_;
};

}  // namespace retape::detail::training
