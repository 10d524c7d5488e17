// A subfolder earlier-N of --output, which takes what a new run would overwrite.
#pragma once

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include <retape/io/files/durable_folder.hpp>

#include "retape/train/options.hpp"

namespace trainer {

/// Each member takes the name of an entry of the run's folder. At no moment is the entry in
/// neither.
class EarlierRun {
 public:
  using Path = std::filesystem::path;

  /// A new one, or else the newest if a kill left it with nothing whole.
  explicit EarlierRun(Path run) : run_(std::move(run)), path_(numbered(run_, newest(run_))) {
    const bool unused = rt::detail::is_real_folder(path_) &&
                        std::ranges::all_of(rt::detail::names_in(path_), rt::detail::is_partial);
    if (unused) {
      std::filesystem::remove_all(path_);
    } else {
      path_ = numbered(run_, newest(run_) + 1);
    }
    rt::detail::create_folder(path_);
  }

  /// Whether the entry is already kept as it is now.
  static bool newest_has(const Path& run, const std::string& name) {
    return std::ranges::all_of(rt::detail::names_in(run / name), [&](const Path& file) {
      return rt::detail::is_partial(file) ||
             rt::detail::holds_files(numbered(run, newest(run)) / name / file, run / name / file);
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
    rt::detail::sync_entry(path_ / name);
  }

  /// For a file that will be changed in place.
  void copy(const std::string& name) const { copy_files(run_ / name, path_ / name); }

  /// For an entry that stays until it is replaced whole.
  void share(const std::string& name) const {
    if (std::filesystem::is_symlink(run_ / name)) {
      std::filesystem::create_symlink(std::filesystem::canonical(run_ / name), path_ / name);
      return rt::detail::sync_entry(path_ / name);
    }
    if (!std::filesystem::is_directory(run_ / name)) return copy(name);
    rt::detail::DurableFolder durable(path_ / name, "config.json");
    for (const Path& file : rt::detail::names_in(run_ / name)) {
      const Path from = run_ / name / file;
      const Path to = durable.staging() / file;
      if (rt::detail::is_partial(file)) continue;
      if (!std::filesystem::is_symlink(from) && rt::detail::link_files(from, to)) continue;
      std::filesystem::remove_all(to);
      copy_files(from, to);
    }
    rt::detail::sync_entry(durable.staging() / ".");
    durable.commit();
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

  static Path numbered(const Path& run, Index number) {
    return run / rt::detail::join(prefix, number);
  }

  /// 0 if there is none.
  static Index newest(const Path& run) {
    Index highest = 0;
    for (const Path& entry : rt::detail::names_in(run)) {
      const std::string& name = entry.native();
      int number = 0;
      if (name.starts_with(prefix)) {
        std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
      }
      highest = std::max<Index>(highest, number);
    }
    return highest;
  }

  static void copy_files(const Path& from, const Path& to) {
    if (std::filesystem::is_regular_file(from)) {
      rt::detail::write_file_durably(to, rt::detail::MappedFile(from, "--output").text());
    } else if (std::filesystem::is_directory(from)) {
      rt::detail::create_folder(to);
      for (const Path& name : rt::detail::names_in(from)) copy_files(from / name, to / name);
    }
  }

  Path run_;
  Path path_;
};

}  // namespace trainer
