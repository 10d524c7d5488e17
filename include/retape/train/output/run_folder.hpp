// The owner of a run's folder. It knows what a run puts there, and destroys nothing of an earlier
// run.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <vector>

#include "retape/autograd/tape/budget_hooks.hpp"
#include "retape/io/files/durable_folder.hpp"
#include "retape/train/loop/context.hpp"
#include "retape/train/output/earlier_run.hpp"
#include "retape/train/output/number_text.hpp"
#include "retape/train/output/output_lock.hpp"

namespace retape::detail::training {

class RunFolder {
 public:
  using Path = std::filesystem::path;
  using Files = std::map<std::string, std::string>;  ///< bytes by name

  static constexpr const char* model = "model";
  static constexpr const char* adapter = "adapter";
  static constexpr const char* saves = "checkpoints";
  static constexpr const char* metrics = "metrics.jsonl";
  static constexpr const char* events = "tensorboard";

  /// Creates a folder such as runs/train_bert-20260131-093000, which no other run has.
  static Path create_new(const Context& context) {
    const std::time_t now = std::time(nullptr);
    std::tm local{};
    std::array<char, 32> stamp{};
    std::strftime(stamp.data(), stamp.size(), "-%Y%m%d-%H%M%S", localtime_r(&now, &local));
    const std::string& given = context.options.name;
    const std::string name =
        join("runs/", given.empty() ? program_invocation_short_name : given, stamp.data());
    for (int number = 1;; ++number) {
      std::string path = number == 1 ? name : join(name, '-', number);
      std::error_code error;
      if (std::filesystem::create_directories(path, error)) return path;
      require(!error, context.name("--output"), "cannot create ", path, ": ", error.message(),
              "; give ", context.name("--output"), " DIR, or ", context.name("--no-output"),
              " to keep nothing");
    }
  }

  /// Returns null for an empty `path`, and on every rank but the first.
  static std::unique_ptr<RunFolder> take(const Path& path, const Context& context) {
    if (path.empty() || !context.is_first_rank()) return nullptr;
    return std::make_unique<RunFolder>(path, context);
  }

  /// Takes the folder for this run alone, and changes nothing that is in it.
  RunFolder(Path path, const Context& context)
      : path_(std::move(path)), context_(context), option_(context.name("--output")) {
    for (const std::string& name : result_names()) {
      const bool taken =
          name == model || name == adapter || name == saves || name == metrics || name == events;
      require(
          !name.empty() && !name.starts_with('.') && name.find('/') == std::string::npos && !taken,
          "results", "'", name, "' must be a plain file name that the run does not use itself");
    }
    require_writable(path_);
    require_writable(path_ / events);
    lock_.emplace(path_ / metrics, option_);
  }
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;

  /// A run that has failed before its first step leaves no empty folders.
  ~RunFolder() {
    std::error_code not_empty;
    for (const Path& folder : {path_ / saves, path_ / events}) {
      if (is_real_folder(folder)) std::filesystem::remove(folder, not_empty);
    }
    if (!context_.options.output.empty()) return;
    if (is_blank(metrics)) std::filesystem::remove(path_ / metrics, not_empty);
    std::filesystem::remove(path_, not_empty);
  }

  const Path& path() const { return path_; }

  /// Checks now what a run would otherwise find out after its last step.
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
    std::vector<std::string> moved = result_names();
    moved.emplace_back(model);
    moved.emplace_back(adapter);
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
    context_.out() << "earlier run moved to " << earlier.path().string();
    if (other_saves) context_.out() << "; its saves moved to " << other_saves->string();
    context_.out() << '\n';
  }

  /// `write` fills the folder that it is given. That becomes `name`, model/ or adapter/, whole, or
  /// not at all.
  void export_folder(const std::string& name, const std::function<void(const Path&)>& write) const {
    const Path folder = path_ / name;
    const bool foreign = !is_blank(name) && !is_real_folder(folder);
    // What a link leads to may be anyone's model, so the export takes the link's place.
    const Path target = foreign ? path_ / join('.', name, ".new") : folder;
    if (foreign) std::filesystem::remove_all(target);
    DurableFolder durable(target, name == adapter ? "adapter_config.json" : "config.json");
    write(durable.staging());
    sync_files(durable.staging());
    if (holds_files(folder, durable.staging())) return;
    if (foreign) {
      durable.commit();
      EarlierRun(path_).move(name);
      std::filesystem::rename(target, folder);
      return sync_entry(folder);
    }
    if (!is_blank(name) && !EarlierRun::newest_has(path_, name)) {
      const EarlierRun earlier(path_);
      earlier.share(name);
      context_.out() << "earlier     " << name << " kept in " << (earlier.path() / name).string()
                     << '\n';
    }
    durable.commit(std::filesystem::exists(folder) ? names_in(folder) : std::vector<Path>());
  }

  Files results_of(const train::Totals& totals) const {
    const OutsideBudget not_the_model;
    Files files;
    for (const auto& [name, make] : context_.hooks.results) {
      if (make) files[name] = make(totals);
    }
    return files;
  }

  /// Each evaluation of a run replaces the results of the one before.
  void write_results(const Files& files) const {
    for (const auto& [name, bytes] : files) write_file_durably(path_ / name, bytes);
  }

  bool lacks_results() const {
    return std::ranges::any_of(context_.hooks.results, [&](const auto& result) {
      return result.second && is_blank(result.first);
    });
  }

  bool has_training_run() const { return !is_blank(saves) || !is_blank(model); }

  /// Moves only the results aside, for an evaluation that adds to a training run's folder.
  void set_results_aside() const { set_aside(result_names()); }

  void set_aside(const std::vector<std::string>& names) const {
    std::optional<EarlierRun> earlier;
    for (const std::string& name : names) {
      if (is_blank(name)) continue;
      if (!earlier) earlier.emplace(path_);
      earlier->move(name);
    }
    if (earlier)
      context_.out() << "earlier     results moved to " << earlier->path().string() << '\n';
  }

 private:
  std::vector<std::string> result_names() const {
    std::vector<std::string> names;
    for (const auto& result : context_.hooks.results) names.push_back(result.first);
    return names;
  }

  /// Makes what a hook has written survive a power cut, however it wrote it.
  static void sync_files(const Path& folder) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
      if (entry.is_symlink()) continue;
      const int descriptor = open(entry.path().c_str(), O_RDONLY | O_CLOEXEC);
      check_written(descriptor >= 0, entry.path());
      const int cause = fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
      close(descriptor);
      check_written(std::error_code(cause, std::generic_category()), entry.path());
    }
    sync_entry(folder / ".");
  }

  /// Only a write shows that a write works: rights, quotas and read-only mounts all differ.
  void require_writable(const Path& folder) const {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    require(!error, option_, "cannot create ", folder.string(), ": ", error.message());
    try {
      DurableFile(folder / "probe").write("probe");
    } catch (const Error& cause) {
      const std::string message = cause.what();
      fail(option_, "cannot write in ", folder.string(), message.substr(message.rfind(": ")));
    }
  }

  void require_space(const Path& folder, std::uintmax_t bytes, const char* what) const {
    std::error_code unknown;
    const std::filesystem::space_info space = std::filesystem::space(folder, unknown);
    // Some network file systems report no capacity at all.
    require(unknown || space.capacity == 0 || space.available >= bytes, option_, folder.string(),
            " has ", mebibytes(space.available), " free, but ", what, " needs ", mebibytes(bytes));
  }

  /// Whether there is nothing to keep under this name.
  bool is_blank(const std::string& name) const {
    const Path path = path_ / name;
    if (std::filesystem::is_directory(path)) {
      return std::ranges::all_of(names_in(path), is_partial);
    }
    return !std::filesystem::is_regular_file(path) ||
           (name == metrics && std::filesystem::is_empty(path));
  }

  bool holds_input(const std::string& name) const {
    return std::ranges::any_of(context_.options.inputs, [&](const std::string& input) {
      return is_inside(input, path_ / name);
    });
  }

  Path path_;
  const Context& context_;
  std::string option_;  ///< how messages name the folder
  std::optional<OutputLock> lock_;
};

}  // namespace retape::detail::training
