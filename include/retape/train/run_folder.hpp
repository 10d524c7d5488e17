// The owner of --output. It knows what a run puts there, and destroys nothing of an earlier run.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include <retape/io/files/durable_folder.hpp>

#include "../../../examples/common/data.hpp"
#include "retape/train/earlier_run.hpp"
#include "retape/train/output_lock.hpp"
#include "retape/train/text.hpp"

namespace trainer {

/// Creates a folder such as runs/train_bert-20260131-093000, which no other run has.
inline std::filesystem::path new_run_folder(const std::string& program) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "-%Y%m%d-%H%M%S", localtime_r(&now, &local));
  const std::string name = "runs/" + program + stamp.data();
  for (int number = 1;; ++number) {
    std::string path = number == 1 ? name : rt::detail::join(name, '-', number);
    std::error_code error;
    if (std::filesystem::create_directories(path, error)) return path;
    rt::require(!error, "--output", "cannot create ", path, ": ", error.message(),
                "; give --output DIR, or --no-output to keep nothing");
  }
}

/// Of several ranks, only the first has one.
class RunFolder {
 public:
  using Path = std::filesystem::path;

  static constexpr const char* model = "model";
  static constexpr const char* saves = "checkpoints";
  static constexpr const char* metrics = "metrics.jsonl";
  static constexpr const char* events = "tensorboard";

  /// Takes the folder for this run alone, and changes nothing that is in it.
  RunFolder(Path path, const Options& options) : path_(std::move(path)), options_(options) {
    require_writable(path_);
    require_writable(path_ / events);
    lock_.emplace(path_ / metrics);
  }
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  /// A run that has failed before its first step leaves no empty folders.
  ~RunFolder() {
    std::error_code not_empty;
    for (const Path& folder : {path_ / saves, path_ / events}) {
      if (rt::detail::is_real_folder(folder)) std::filesystem::remove(folder, not_empty);
    }
    if (!options_.output.empty()) return;
    if (is_blank(metrics)) std::filesystem::remove(path_ / metrics, not_empty);
    std::filesystem::remove(path_, not_empty);
  }

  const Path& path() const { return path_; }

  /// So that a run does not find out after its last step.
  void require_room(std::uintmax_t save_bytes, std::uintmax_t export_bytes) const {
    require_writable(path_ / saves);
    require_space(path_ / saves, save_bytes, "a save");
    require_space(path_, export_bytes, "the model");
    // An export goes into a folder that is there, or through a link to an empty one.
    if (std::filesystem::is_symlink(path_ / model) ? is_blank(model)
                                                   : std::filesystem::is_directory(path_ / model)) {
      require_writable(path_ / model);
    }
  }

  /// Call it before the run writes anything. `other_saves` is where the saves of another run have
  /// gone. A run that `resumes` here shares its start with that run, and so copies what it logged.
  void set_earlier_run_aside(const std::optional<Path>& other_saves, bool resumes) {
    std::vector<std::string> moved(result_files.begin(), result_files.end());
    moved.emplace_back(model);
    std::erase_if(moved, [&](const std::string& name) { return is_blank(name); });
    if (!other_saves && (resumes || (moved.empty() && is_blank(metrics)))) return;

    const EarlierRun earlier(path_);
    if (other_saves) earlier.link(saves, *other_saves);
    if (!is_blank(metrics)) earlier.copy(metrics);
    if (!resumes && !is_blank(events)) moved.emplace_back(events);
    for (const std::string& name : moved) {
      // An input stays in place, so that the same command can resume this run.
      if (holds_input(name)) {
        earlier.share(name);
      } else {
        earlier.move(name);
      }
    }
    std::cout << "earlier run moved to " << earlier.path().string();
    if (other_saves) std::cout << "; its saves moved to " << other_saves->string();
    std::cout << '\n';
  }

  /// `write` fills the folder that it is given. That becomes model/ whole, or not at all.
  void export_model(const std::function<void(const Path&)>& write) const {
    const Path folder = path_ / model;
    const bool foreign = !is_blank(model) && !rt::detail::is_real_folder(folder);
    // What a link leads to may be anyone's model, so the export takes the link's place.
    const Path target = foreign ? path_ / ".model.new" : folder;
    if (foreign) std::filesystem::remove_all(target);
    rt::detail::DurableFolder durable(target, "config.json");
    write(durable.staging());
    if (rt::detail::holds_files(folder, durable.staging())) return;
    if (foreign) {
      durable.commit();
      EarlierRun(path_).move(model);
      std::filesystem::rename(target, folder);
      return rt::detail::sync_entry(folder);
    }
    if (!is_blank(model) && !EarlierRun::newest_has(path_, model)) {
      const EarlierRun earlier(path_);
      earlier.share(model);
      std::cout << "earlier     model kept in " << (earlier.path() / model).string() << '\n';
    }
    durable.commit(std::filesystem::exists(folder) ? rt::detail::names_in(folder)
                                                   : std::vector<Path>());
  }

  /// Each evaluation of a run replaces the results of the one before.
  void write_results(const Files& files) const {
    for (const auto& [name, bytes] : files) {
      rt::require(std::ranges::count(result_files, name) > 0, "RunFolder", name,
                  " is not among the result files that it knows");
      rt::detail::write_file_durably(path_ / name, bytes);
    }
  }

  bool has_training_run() const { return !is_blank(saves) || !is_blank(model); }

  /// For an evaluation, which adds to the rest of a training run's folder.
  void set_results_aside() const {
    std::optional<EarlierRun> earlier;
    for (const char* name : result_files) {
      if (is_blank(name)) continue;
      if (!earlier) earlier.emplace(path_);
      earlier->move(name);
    }
    if (earlier) std::cout << "earlier     results moved to " << earlier->path().string() << '\n';
  }

 private:
  static constexpr std::array result_files{"captions.json", "detections.json", "boxes.svg"};

  /// Only a write shows that a write works: rights, quotas and read-only mounts all differ.
  static void require_writable(const Path& folder) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    rt::require(!error, "--output", "cannot create ", folder.string(), ": ", error.message());
    try {
      rt::detail::DurableFile(folder / "probe").write("probe");
    } catch (const rt::Error& cause) {
      const std::string message = cause.what();
      rt::detail::fail("--output", "cannot write in ", folder.string(),
                       message.substr(message.rfind(": ")));
    }
  }

  static void require_space(const Path& folder, std::uintmax_t bytes, const char* what) {
    std::error_code unknown;
    const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
    // Some network file systems report no capacity at all.
    rt::require(unknown || space.capacity == 0 || space.available >= bytes, "--output",
                folder.string(), " has ", mebibytes(space.available), " free, but ", what,
                " needs ", mebibytes(bytes));
  }

  /// Whether there is nothing to keep under this name.
  bool is_blank(const std::string& name) const {
    const Path path = path_ / name;
    if (std::filesystem::is_directory(path)) {
      return std::ranges::all_of(rt::detail::names_in(path), rt::detail::is_partial);
    }
    return !std::filesystem::is_regular_file(path) ||
           (name == metrics && std::filesystem::is_empty(path));
  }

  bool holds_input(const std::string& name) const {
    return std::ranges::any_of(options_.paths_given, [&](const std::string& input) {
      return rt::detail::is_inside(input, path_ / name);
    });
  }

  Path path_;
  const Options& options_;
  std::optional<OutputLock> lock_;
};

}  // namespace trainer
