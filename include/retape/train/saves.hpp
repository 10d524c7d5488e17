// When a run saves, which saves it deletes, and --resume.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <iostream>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>

#include <retape/io/save_history.hpp>

#include "../../../examples/common/data.hpp"
#include "retape/train/plan.hpp"
#include "retape/train/run_folder.hpp"
#include "retape/train/run_record.hpp"
#include "retape/train/stopwatch.hpp"

namespace trainer {

/// None without --resume, or if `latest` finds no save.
inline std::optional<rt::io::SavedState> save_to_resume(
    const Options& options, const rt::dist::World& world,
    const rt::io::SaveHistoryOptions& reporting = {}) {
  if (options.resume.empty()) return std::nullopt;
  const auto latest_in = [&](const std::filesystem::path& folder) {
    return rt::io::SaveHistory(folder, world, reporting).latest();
  };
  if (options.resume == "latest") {
    return latest_in(std::filesystem::path(options.output) / RunFolder::saves);
  }
  // A run's output folder, or its checkpoints/, stands for the latest save in it.
  const std::filesystem::path named = options.resume;
  for (const auto& folder : {named / RunFolder::saves, named}) {
    if (auto saved = latest_in(folder)) return saved;
  }
  return rt::io::SavedState(named);
}

class Saves {
 public:
  /// With an empty `folder`, nothing is saved.
  Saves(std::filesystem::path folder, const Data& data, const Options& options,
        const rt::dist::World& world)
      : options_(options),
        world_(world),
        folder_(std::move(folder)),
        history_(folder_, world),
        record_(data, options, world) {}

  /// Restores what --resume names, and returns the number of steps done. It changes no file.
  Index resume(const rt::io::TrainingState& state, Plan& plan) {
    const std::optional<rt::io::SavedState> saved = save_to_resume(options_, world_);
    if (!saved && !options_.resume.empty()) {
      std::cout << "resumed     nothing: no save in " << folder_.string()
                << ", so starting afresh\n";
    }
    if (!saved) return 0;
    const Index step = saved->step();
    std::error_code absent;
    try {
      record_.require_same_objective(*saved);
      saved->restore(state);
      plan.resume(step, saved->notes().at("plan"), state.optimizers[0]->lr());
      rt::require(step <= plan.total_steps(), "--resume", saved->folder().string(),
                  " is past this run's last step, ", plan.total_steps(),
                  "; raise --max-steps, or name an earlier save");
      record_.resume(*saved, step == plan.total_steps());
      if (std::filesystem::equivalent(saved->folder() / "..", folder_, absent)) {
        own_ = unpruned_ = step;  // the run may have been killed before it could prune
        timed_ = saved->notes().value("timed_saves", timed_);
      }
    } catch (const nlohmann::json::exception&) {
      throw rt::Error("--resume: " + saved->folder().string() + " was not saved by a trainer");
    }
    std::cout << "resumed     after step " << step << ", from " << saved->folder().string()
              << (step == plan.total_steps() ? "; no step is left\n" : "\n");
    return step;
  }

  /// The step of the newest save that this run has in its own folder.
  std::optional<Index> own_step() const { return own_; }

  bool has_same_validation() const { return record_.has_same_validation(); }

  /// So that `latest` never mixes two runs. Rank 0 gets the folder that they went to.
  std::optional<std::filesystem::path> set_other_runs_aside() const {
    if (folder_.empty()) return std::nullopt;
    return history_.set_aside_after(own_.value_or(-1));
  }

  /// By this rank's clock. A step as long as the last one must not take the run past the interval.
  bool timer_is_due(double step_seconds) const {
    return !folder_.empty() && options_.save_minutes > 0 &&
           since_save_.seconds() + step_seconds >= 60 * options_.save_minutes;
  }

  /// A `timed` save stays only until there is a newer save.
  void save(const rt::io::TrainingState& state, const Plan& plan, Index step, bool timed = false) {
    if (folder_.empty() || step == 0 || rt::dist::all_gather(world_, own_.value_or(0))[0] == step) {
      return;
    }
    if (timed) timed_.insert(step);
    nlohmann::json notes = record_.notes();
    notes["plan"] = plan.notes(step);
    notes["timed_saves"] = timed_;
    history_.save(state, step, notes);
    own_ = unpruned_ = step;
    since_save_ = {};
  }

  /// Call it once the saved weights have given a finite loss: a save of a run that has diverged
  /// must not displace the good ones.
  void prune() {
    const std::optional<Index> step = std::exchange(unpruned_, {});
    if (!step) return;
    while (!timed_.empty() && *timed_.begin() < *step) {
      history_.remove(timed_.extract(timed_.begin()).value());
    }
    if (options_.keep_saves > 0) history_.prune(*step, options_.keep_saves);
  }

 private:
  const Options& options_;
  rt::dist::World world_;
  std::filesystem::path folder_;
  rt::io::SaveHistory history_;
  RunRecord record_;
  std::optional<Index> own_;
  std::optional<Index> unpruned_;
  std::set<Index> timed_;  ///< the steps of the timer's saves that are still on the disk
  Stopwatch since_save_;
};

}  // namespace trainer
