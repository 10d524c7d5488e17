// The saves of one run, as folders named step-00000100. Needs the CMake target retape::io.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/dist/local.hpp"
#include "retape/io/state/save_state.hpp"
#include "retape/io/state/saved_state.hpp"

namespace retape::io {

struct SaveHistoryOptions {
  /// Called on rank 0 for each damaged save that `latest` passes over.
  std::function<void(const std::string&)> warn = detail::print_warning;
};

/// Rank 0 alone changes the folder, but every rank must be able to read it. All ranks must
/// make each call.
class SaveHistory {
 public:
  /// `world` must be that of the saved state's DataParallel, if it has one.
  explicit SaveHistory(std::filesystem::path folder, const dist::World& world = dist::local_world(),
                       SaveHistoryOptions options = {})
      : folder_(std::move(folder)), world_(world), options_(std::move(options)) {}

  /// Writes a save, and returns its folder.
  std::filesystem::path save(const TrainingState& state, Index step,
                             const nlohmann::json& notes = nlohmann::json::object()) const;

  /// Where the save of `step` is, or would be.
  std::filesystem::path path_of(Index step) const;

  /// Deletes the saves up to `step`, except for the newest `keep` of them and that of step
  /// `spared`.
  void prune(Index step, Index keep, std::optional<Index> spared = std::nullopt) const;

  /// Deletes the save of `step`, if there is one.
  void remove(Index step) const;

  /// Returns the newest save that is not damaged, if there is one.
  std::optional<SavedState> latest() const;

  /// Call this before a run continues from `step`, or starts at 0. Saves of later steps belong to
  /// an abandoned run, to which `latest` must not return. They move to a new subfolder, whose path
  /// is returned on rank 0. Half-written saves of a killed run are deleted.
  std::optional<std::filesystem::path> set_aside_after(Index step) const;

 private:
  static constexpr std::string_view prefix = "step-";

  void on_rank_0(const std::function<void()>& work) const;

  std::vector<std::filesystem::path> entries() const;

  std::map<Index, std::filesystem::path> saves() const;

  std::optional<SavedState> find_latest() const;

  /// The save is renamed first, so that a kill leaves no half-deleted one.
  static void discard(const std::filesystem::path& save);

  void remove_partial_saves() const;

  /// The subfolder lies inside `folder_`, which may be a link to another file system.
  std::filesystem::path new_subfolder() const;

  std::filesystem::path folder_;
  dist::World world_;
  SaveHistoryOptions options_;
};

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/save_history.ipp"
#endif
