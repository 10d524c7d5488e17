// When a run saves, which saves it deletes, and how it resumes from one.
#pragma once

#include <nlohmann/json.hpp>

#include <exception>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include "retape/io/files/durable_copy.hpp"
#include "retape/io/save_history.hpp"
#include "retape/io/state/state_parts.hpp"
#include "retape/train/loop/best_evaluation.hpp"
#include "retape/train/loop/modes.hpp"
#include "retape/train/loop/plan.hpp"
#include "retape/train/loop/run_record.hpp"
#include "retape/train/output/run_folder.hpp"
#include "retape/train/output/stopwatch.hpp"

namespace retape::detail::training {

/// Returns nothing if the options resume nothing, or if "latest" finds no save.
inline std::optional<io::SavedState> save_to_resume(const train::Options& options,
                                                    const dist::World& world,
                                                    const io::SaveHistoryOptions& reporting = {}) {
  if (options.resume.empty()) return std::nullopt;
  const auto latest_in = [&](const std::filesystem::path& folder) {
    return io::SaveHistory(folder, world, reporting).latest();
  };
  if (options.resume == "latest") {
    return latest_in(std::filesystem::path(options.output) / RunFolder::saves);
  }
  // A run's output folder, or its checkpoints/, stands for the latest save in it.
  const std::filesystem::path named = options.resume;
  std::error_code unreadable;  // opening the save reports that
  require(std::filesystem::exists(named, unreadable) || unreadable,
          option_name(options, "--resume"), "there is no folder ", options.resume,
          "; give 'latest', or the folder of a save or a run");
  for (const auto& folder : {named / RunFolder::saves, named}) {
    if (auto saved = latest_in(folder)) return saved;
  }
  return io::SavedState(named);
}

class Saves {
 public:
  /// With an empty `folder`, nothing is saved.
  Saves(std::filesystem::path folder, const AnyData& data, const Plan& plan, const Context& context,
        const EarlierFits& earlier, Modes& modes, BestEvaluation& best)
      : context_(context),
        modes_(modes),
        best_(best),
        folder_(std::move(folder)),
        history_(folder_, context.world),
        record_(data, plan.rates().lr, context, earlier) {}

  /// Restores the save that the options name, and returns the number of steps done. Returns nothing
  /// if the run starts afresh. It changes no file.
  std::optional<Index> resume(const io::TrainingState& state, Plan& plan) {
    const std::optional<io::SavedState> saved = save_to_resume(context_.options, context_.world);
    if (!saved && !context_.options.resume.empty()) {
      context_.out() << "resumed     nothing: no save in " << folder_.string()
                     << ", so starting afresh\n";
    }
    if (!saved) return std::nullopt;
    const Index step = saved->step();
    std::error_code absent;
    try {
      if (context_.options.resume == "latest" && record_.is_outdated(*saved)) {
        context_.out() << "resumed     nothing: an earlier stage has trained further, so this one "
                          "starts afresh\n";
        return std::nullopt;
      }
      record_.require_same_objective(*saved);
      saved->restore(state);
      if (saved->notes().contains("modes")) modes_.resume(saved->notes()["modes"]);
      plan.choose_rates(&*saved);
      plan.resume(step, saved->notes().at("plan"));
      require(step <= plan.total_steps(), context_.name("--resume"), saved->folder().string(),
              " is past this run's last step, ", plan.total_steps(), "; raise ",
              context_.name("--max-steps"), ", or name an earlier save");
      same_validation_ = record_.has_same_validation(*saved);
      if (std::filesystem::equivalent(saved->folder() / "..", folder_, absent)) {
        own_ = unpruned_ = step;  // the run may have been killed before it could prune
        timed_ = saved->notes().value("timed_saves", timed_);
      }
      resume_best(*saved, plan);
      if (!same_validation_) start_comparison(*saved, plan);
      const std::vector<std::string> limits = limits_reached(step, plan);
      if (context_.hooks.on_resume) context_.hooks.on_resume(*saved, !limits.empty());
      record_.resume(*saved, limits);
      leave_best(*saved);
    } catch (const nlohmann::json::exception&) {
      require(!saved->notes().contains("write_notes_failed"), context_.name("--resume"),
              saved->folder().string(),
              " lacks the program's notes, since write_notes failed; let on_resume do without "
              "them, or name an earlier save");
      fail(context_.name("--resume"), saved->folder().string(), " was not saved by a trainer");
    }
    context_.out() << "resumed     after step " << step << ", from " << saved->folder().string()
                   << (step == plan.total_steps() ? "; no step is left\n" : "\n");
    return step;
  }

  /// The step of the newest save that this run has in its own folder.
  std::optional<Index> own_step() const { return own_; }

  bool has_same_validation() const { return same_validation_; }

  /// Gives the model, and the optimizer, the state of the best evaluation's step.
  void restore_best(const io::TrainingState& state) const {
    dist::fail_together(context_.world,
                        [&] { io::SavedState(history_.path_of(best_.step())).restore(state); });
  }

  /// Whether the resumed run's best save is gone or damaged.
  bool has_lost_best(Index step) const {
    if (best_.step() == 0 || best_.step() == step) return false;
    const bool is_lost = dist::fail_together(
        context_.world, [&] { return context_.is_first_rank() && !is_whole(resumed_best_); });
    return dist::all_reduce(context_.world, static_cast<int>(is_lost)) > 0;
  }

  /// Starts the comparison afresh. A finished run would export a worse model in place of its best,
  /// and is refused.
  void forget_lost_best(Index step, const Plan& plan) {
    const std::vector<std::string> limits = limits_reached(step, plan);
    require(limits.empty(), context_.name("--resume"), resumed_best_.string(),
            " had the best model and is gone or damaged, and no step is left; use the model that "
            "the run exported, or give more ",
            limits.empty() ? "" : context_.name(limits.front()));
    if (context_.is_first_rank()) {
      print_warning(join(resumed_best_.string(),
                         " is gone or damaged, so the best model is chosen from step ", step,
                         " on"));
    }
    best_.forget();
  }

  /// Takes the best save of another folder's run into this one, since that folder may be deleted or
  /// used for a new run. Call it once this folder's earlier saves have been set aside.
  void adopt_best(Index resumed_step) {
    if (own_ || best_.step() == 0) return;
    dist::fail_together(context_.world, [&] {
      if (!context_.is_first_rank()) return;
      share_folder(best_.step() == resumed_step ? resumed_ : resumed_best_,
                   history_.path_of(best_.step()));
    });
    timed_.insert(best_.step());
  }

  /// Moves later saves aside, so that "latest" never mixes two runs. Rank 0 gets their new folder,
  /// which also has their best save.
  std::optional<std::filesystem::path> set_other_runs_aside() const {
    if (folder_.empty()) return std::nullopt;
    std::optional<std::filesystem::path> aside = history_.set_aside_after(own_.value_or(-1));
    dist::fail_together(context_.world, [&] {
      if (!aside || !own_) return;
      for (const Index step : possible_bests_) {
        const std::filesystem::path save = history_.path_of(step);
        if (std::filesystem::exists(save / state_file))
          share_folder(save, *aside / save.filename());
      }
    });
    return aside;
  }

  /// By this rank's clock. A step as long as the last one must not take the run past the interval.
  bool timer_is_due(double step_seconds) const {
    const double minutes = context_.options.save_minutes;
    return !folder_.empty() && minutes > 0 && since_save_.seconds() + step_seconds >= 60 * minutes;
  }

  /// The loop's notes with the program's. It refuses a hook that overwrites one of the loop's.
  nlohmann::json notes(const Plan& plan, Index step) const {
    nlohmann::json notes = loop_notes(plan, step);
    if (!context_.hooks.write_notes) return notes;
    const nlohmann::json own = notes;
    context_.hooks.write_notes(notes);
    for (const nlohmann::json& change : nlohmann::json::diff(own, notes)) {
      require(change["op"].get<std::string>() == "add", "write_notes", "the loop keeps the note ",
              change["path"], "; choose another key");
    }
    return notes;
  }

  /// A `timed` save stays only until there is a newer save, or while it is the best. If the hook
  /// `write_notes` throws, the save is made without its notes, and the error follows.
  void save(const io::TrainingState& state, const Plan& plan, Index step, bool timed = false) {
    if (folder_.empty() || step == 0) return;
    // The save at a run's end is made again once it has been judged, since a longer run may not
    // evaluate at that step, and a rerun must see that the patience is used up.
    const bool is_stale =
        best_.has_judged(step) && !own_is_judged_ && !limits_reached(step, plan).empty();
    if (dist::all_gather(context_.world, own_.value_or(0)).front() == step && !is_stale) return;
    if (timed) timed_.insert(step);
    nlohmann::json all;
    std::exception_ptr failure;
    try {
      dist::fail_together(context_.world, [&] { all = notes(plan, step); });
    } catch (const dist::GroupError&) {
      failure = std::current_exception();
      all = loop_notes(plan, step);
      all["write_notes_failed"] = true;
    }
    history_.save(state, step, all);
    own_ = unpruned_ = step;
    own_is_judged_ = best_.has_judged(step);
    since_save_ = {};
    if (failure) std::rethrow_exception(failure);
  }

  /// Call it once the saved weights have given a finite loss: a save of a run that has diverged
  /// must not displace the good ones.
  void prune() {
    const std::optional<Index> step = std::exchange(unpruned_, {});
    if (!step) return;
    for (const Index timed : std::set(timed_)) {
      if (timed >= *step || timed == best_.step()) continue;
      timed_.erase(timed);
      history_.remove(timed);
    }
    if (context_.options.keep_saves > 0)
      history_.prune(*step, context_.options.keep_saves, best_.step());
  }

 private:
  static bool is_whole(const std::filesystem::path& save) {
    try {
      return io::SavedState(save).step() > 0;
    } catch (const io::DamagedSave&) {
      return false;
    }
  }

  /// The options that end the run at `step`.
  std::vector<std::string> limits_reached(Index step, const Plan& plan) const {
    std::vector<std::string> limits;
    if (step == plan.total_steps())
      limits.emplace_back(context_.options.max_steps == step ? "--max-steps" : "--epochs");
    if (best_.is_out_of_patience()) limits.emplace_back("--patience");
    return limits;
  }

  /// The saves of one folder are all of one run, so the best save lies beside the resumed one.
  void resume_best(const io::SavedState& saved, const Plan& plan) {
    if (!saved.notes().contains("best")) return;
    const nlohmann::json& notes = saved.notes()["best"];
    possible_bests_ = {notes.at("step").get<Index>()};
    if (plan.evaluates_after(saved.step()) && notes.at("latest") != saved.step())
      possible_bests_.insert(saved.step());
    if (!has_same_rule(saved)) {
      require(!best_.is_wanted() || saved.step() < plan.total_steps(), context_.name("--resume"),
              saved.folder().string(), " is at the run's end, and its best model was chosen by ",
              notes.at("rule").get<std::string>(), "; resume with that, or start afresh");
      return;
    }
    best_.resume(notes);
    own_is_judged_ = best_.has_judged(saved.step());
    resumed_ = std::filesystem::canonical(saved.folder());
    const std::filesystem::path best = history_.path_of(best_.step());
    resumed_best_ = own_ ? best : resumed_.parent_path() / best.filename();
  }

  /// Evaluations of other samples cannot be compared. A run at its end would only lose its best.
  void start_comparison(const io::SavedState& saved, const Plan& plan) {
    require(best_.step() == 0 || limits_reached(saved.step(), plan).empty(),
            context_.name("--resume"), saved.folder().string(),
            " is at the run's end, and its best model was chosen on other validation samples; "
            "resume with those, or evaluate the exported model on these");
    best_.forget();
  }

  bool has_same_rule(const io::SavedState& saved) const {
    return saved.notes().contains("best") && best_.follows(saved.notes()["best"]);
  }

  /// A best that cannot be compared with this run's evaluations becomes an ordinary save, since it
  /// may be the model that the user wants in the end.
  void leave_best(const io::SavedState& saved) {
    if (!saved.notes().contains("best") || (same_validation_ && has_same_rule(saved))) return;
    const auto step = saved.notes()["best"].at("step").get<Index>();
    if (step == 0) return;
    timed_.erase(step);
    context_.out() << "changed     "
                   << (same_validation_ ? context_.name("--best-by") : "the validation set")
                   << ", so step " << step << " no longer counts as the best\n";
  }

  nlohmann::json loop_notes(const Plan& plan, Index step) const {
    nlohmann::json notes = record_.notes();
    notes["plan"] = plan.notes(step);
    notes["timed_saves"] = timed_;
    notes["modes"] = modes_.notes();
    if (best_.is_wanted()) notes["best"] = best_.notes();
    return notes;
  }

  const Context& context_;
  Modes& modes_;
  BestEvaluation& best_;
  std::filesystem::path folder_;
  io::SaveHistory history_;
  RunRecord record_;
  std::optional<Index> own_;
  bool own_is_judged_ = false;          ///< whether that save was made after its step's evaluation
  std::filesystem::path resumed_;       ///< the save that the run has resumed
  std::filesystem::path resumed_best_;  ///< the save that it names as the best
  /// The steps up to the resumed one that a later save may name as its best.
  std::set<Index> possible_bests_;
  std::optional<Index> unpruned_;
  std::set<Index> timed_;  ///< the steps of the timer's saves that are still on the disk
  Stopwatch since_save_;
  bool same_validation_ = true;
};

}  // namespace retape::detail::training
