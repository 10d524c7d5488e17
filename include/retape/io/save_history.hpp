// The saves of one run, as folders named step-00000100. Needs the CMake target retape::io.
#pragma once

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <functional>
#include <iomanip>
#include <iostream>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "retape/io/state/saved_state.hpp"

namespace retape::io {

struct SaveHistoryOptions {
  /// Gets the report of a damaged save, on rank 0.
  std::function<void(const std::string&)> warn = [](const std::string& message) {
    std::cerr << "warning: " + message + '\n';
  };
};

/// Rank 0 alone changes the folder, but every rank must be able to read it. All members are
/// collectives.
class SaveHistory {
 public:
  /// `world` must be that of the saved state's DataParallel, if it has one.
  explicit SaveHistory(std::filesystem::path folder, const dist::World& world = dist::local_world(),
                       SaveHistoryOptions options = {})
      : folder_(std::move(folder)), world_(world), options_(std::move(options)) {}

  /// Returns the save's folder.
  std::filesystem::path save(const TrainingState& state, Index step,
                             const nlohmann::json& notes = nlohmann::json::object()) const {
    require(world_.size() == (state.parallel != nullptr ? state.parallel->world().size() : 1),
            "SaveHistory", "give it the world of the state's DataParallel");
    std::filesystem::path path =
        folder_ / detail::join(prefix, std::setfill('0'), std::setw(8), step);
    on_rank_0([&] { remove_partial_saves(); });
    save_state(path, state, step, notes);
    return path;
  }

  /// Of the saves up to `step`, deletes all but the newest `keep`.
  void prune(Index step, Index keep) const {
    require(keep > 0, "SaveHistory", "prune must keep a save, but keep is ", keep);
    on_rank_0([&] {
      const auto by_step = saves();
      for (Index kept = 0; const auto& [saved_step, path] : by_step | std::views::reverse) {
        if (saved_step <= step && ++kept > keep) discard(path);
      }
      remove_partial_saves();
    });
  }

  /// Deletes the save of `step`, if there is one.
  void remove(Index step) const {
    on_rank_0([&] {
      const auto by_step = saves();
      if (const auto found = by_step.find(step); found != by_step.end()) discard(found->second);
    });
  }

  /// The newest save that is not damaged, if there is one.
  std::optional<SavedState> latest() const {
    return dist::fail_together(world_, [&] {
      std::optional<SavedState> found = world_.rank() == 0 ? find_latest() : std::nullopt;
      const std::string name = found ? found->folder().filename().string() : "";
      const std::string agreed = dist::all_gather(world_, name).front();
      if (!found && !agreed.empty()) found.emplace(folder_ / agreed);
      return found;
    });
  }

  /// Call it before a run goes on from `step`, or starts at 0. Saves from later steps are of
  /// another course of events, which `latest` must not return to. They move to a new
  /// subfolder, which rank 0 gets as the result. What a killed run left half written is deleted.
  std::optional<std::filesystem::path> set_aside_after(Index step) const {
    std::optional<std::filesystem::path> aside;
    on_rank_0([&] {
      remove_partial_saves();
      for (const auto& [saved_step, path] : saves()) {
        if (saved_step <= step) continue;
        if (!aside) aside = new_subfolder();
        std::error_code error;
        std::filesystem::rename(path, *aside / path.filename(), error);
        detail::check_written(error, *aside / path.filename());
      }
    });
    return aside;
  }

 private:
  static constexpr std::string_view prefix = "step-";

  void on_rank_0(const std::function<void()>& work) const {
    dist::fail_together(world_, [&] {
      if (world_.rank() == 0) work();
    });
  }

  std::vector<std::filesystem::path> entries() const {
    std::error_code error;
    const std::filesystem::directory_iterator entry(folder_, error);
    require(!error || error == std::errc::no_such_file_or_directory, "SaveHistory",
            folder_.string(), ": ", error.message());
    return {entry, {}};
  }

  std::map<Index, std::filesystem::path> saves() const {
    std::map<Index, std::filesystem::path> by_step;
    for (const std::filesystem::path& path : entries()) {
      const std::string name = path.filename().string();
      if (!name.starts_with(prefix)) continue;
      Index step = 0;
      const char* end = name.data() + name.size();
      const auto [rest, error] = std::from_chars(name.data() + prefix.size(), end, step);
      if (error == std::errc() && rest == end) by_step.emplace(step, path);
    }
    return by_step;
  }

  std::optional<SavedState> find_latest() const {
    const auto by_step = saves();
    for (const auto& [step, path] : by_step | std::views::reverse) {
      try {
        return SavedState(path);
      } catch (const DamagedSave& damage) {
        if (options_.warn)
          options_.warn(detail::join("passing over a damaged save: ", damage.what()));
      }
    }
    return std::nullopt;
  }

  /// The save is renamed first, so that a kill leaves no half-deleted one.
  static void discard(const std::filesystem::path& save) {
    const std::filesystem::path partial = detail::partial_path(save);
    std::filesystem::remove_all(partial);
    std::filesystem::rename(save, partial);
    std::filesystem::remove_all(partial);
  }

  void remove_partial_saves() const {
    for (const std::filesystem::path& path : entries()) {
      const std::string name = path.filename().string();
      if (name.starts_with(detail::join('.', prefix)) && name.ends_with(".partial")) {
        std::filesystem::remove_all(path);
      }
    }
  }

  /// Inside, since the folder may be a link to another file system.
  std::filesystem::path new_subfolder() const {
    for (int number = 1;; ++number) {
      std::filesystem::path path = folder_ / detail::join("earlier-", number);
      if (std::filesystem::exists(path)) continue;
      detail::create_folder(path);
      return path;
    }
  }

  std::filesystem::path folder_;
  dist::World world_;
  SaveHistoryOptions options_;
};

}  // namespace retape::io
