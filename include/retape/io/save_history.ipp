#pragma once

#include <charconv>
#include <filesystem>
#include <functional>
#include <iomanip>
#include <map>
#include <optional>
#include <ranges>
#include <string>
#include <system_error>
#include <vector>

#include "retape/dist/collectives.hpp"
#include "retape/io/files/durable_folder.hpp"
#include "retape/io/save_history.hpp"

namespace retape::io {

RETAPE_INLINE std::filesystem::path SaveHistory::save(const TrainingState& state, Index step,
                                                      const nlohmann::json& notes) const {
  require(world_.size() == (state.parallel != nullptr ? state.parallel->world().size() : 1),
          "SaveHistory", "give it the world of the state's DataParallel");
  std::filesystem::path path = path_of(step);
  on_rank_0([&] { remove_partial_saves(); });
  save_state(path, state, step, notes);
  return path;
}

RETAPE_INLINE std::filesystem::path SaveHistory::path_of(Index step) const {
  return folder_ / detail::join(prefix, std::setfill('0'), std::setw(8), step);
}

RETAPE_INLINE void SaveHistory::prune(Index step, Index keep, std::optional<Index> spared) const {
  require(keep > 0, "SaveHistory", "prune must keep a save, but keep is ", keep);
  on_rank_0([&] {
    const auto by_step = saves();
    for (Index kept = 0; const auto& [saved_step, path] : by_step | std::views::reverse) {
      if (saved_step <= step && ++kept > keep && saved_step != spared) discard(path);
    }
    remove_partial_saves();
  });
}

RETAPE_INLINE void SaveHistory::remove(Index step) const {
  on_rank_0([&] {
    const auto by_step = saves();
    if (const auto found = by_step.find(step); found != by_step.end()) discard(found->second);
  });
}

RETAPE_INLINE std::optional<SavedState> SaveHistory::latest() const {
  return dist::fail_together(world_, [&] {
    std::optional<SavedState> found = world_.rank() == 0 ? find_latest() : std::nullopt;
    const std::string name = found ? found->folder().filename().string() : "";
    const std::string agreed = dist::all_gather(world_, name).front();
    if (!found && !agreed.empty()) found.emplace(folder_ / agreed);
    return found;
  });
}

RETAPE_INLINE std::optional<std::filesystem::path> SaveHistory::set_aside_after(Index step) const {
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

RETAPE_INLINE void SaveHistory::on_rank_0(const std::function<void()>& work) const {
  dist::fail_together(world_, [&] {
    if (world_.rank() == 0) work();
  });
}

RETAPE_INLINE std::vector<std::filesystem::path> SaveHistory::entries() const {
  std::error_code error;
  const std::filesystem::directory_iterator entry(folder_, error);
  require(!error || error == std::errc::no_such_file_or_directory, "SaveHistory", folder_.string(),
          ": ", error.message());
  return {entry, {}};
}

RETAPE_INLINE std::map<Index, std::filesystem::path> SaveHistory::saves() const {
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

RETAPE_INLINE std::optional<SavedState> SaveHistory::find_latest() const {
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

RETAPE_INLINE void SaveHistory::discard(const std::filesystem::path& save) {
  const std::filesystem::path partial = detail::partial_path(save);
  std::filesystem::remove_all(partial);
  std::filesystem::rename(save, partial);
  std::filesystem::remove_all(partial);
}

RETAPE_INLINE void SaveHistory::remove_partial_saves() const {
  for (const std::filesystem::path& path : entries()) {
    const std::string name = path.filename().string();
    if (name.starts_with(detail::join('.', prefix)) && name.ends_with(".partial")) {
      std::filesystem::remove_all(path);
    }
  }
}

RETAPE_INLINE std::filesystem::path SaveHistory::new_subfolder() const {
  for (int number = 1;; ++number) {
    std::filesystem::path path = folder_ / detail::join("earlier-", number);
    if (std::filesystem::exists(path)) continue;
    detail::create_folder(path);
    return path;
  }
}

}  // namespace retape::io
