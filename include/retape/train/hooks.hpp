// The optional functions through which a program takes part in a run. Unless a comment says
// otherwise, every rank calls them.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "retape/optim/lr_schedule.hpp"
#include "retape/train/metrics.hpp"

namespace retape::io {
class BaseWeights;
class SavedState;
}  // namespace retape::io

namespace retape::train {

/// The course of the learning rate, and the clipping that goes with it. See `Options`.
struct Rates {
  double lr = 0;
  Index warmup = 0;
  optim::Decay schedule = optim::Decay::constant;
  double clip_grad_norm = 0;
  std::string description{};  ///< for the summary; the default lists the four values
};

struct Hooks {
  /// Gives the model its starting weights. A run that resumes a save does not call it, and nor does
  /// `evaluate` after a `fit` of the model with this hook.
  std::function<void()> load{};

  /// Writes the trained model into an empty folder, which then becomes model/ in the run's folder
  /// whole or not at all. Rank 0 alone calls it, after the last step.
  std::function<void(const std::filesystem::path& folder)> export_model{};

  /// Follows each optimizer step. `step` counts from 1.
  std::function<void(Index step)> after_step{};

  /// Returns more measures of an evaluation, which are logged with "val_" before their names. One
  /// that is named "loss" replaces the mean loss.
  std::function<Scalars(const Totals& totals)> measures{};

  /// The files that each evaluation writes in the run's folder: a name, and a function that returns
  /// the bytes. Rank 0 alone calls them. A new run moves an earlier run's files of these names
  /// aside, even where the function is empty.
  std::map<std::string, std::function<std::string(const Totals& totals)>> results{};

  /// A schedule of your own: the learning rate after `step` finished steps. Options that set `lr`,
  /// `warmup` or `schedule` are then refused.
  std::function<double(Index step, Index total_steps)> lr{};

  /// Chooses default rates that depend on the run's length. An option that is set overrides its
  /// part. It is called once, after the save that the run resumes (if any) has been restored.
  std::function<Rates(Index total_steps, const io::SavedState* resumed)> choose_rates{};

  /// Adds the program's own state to the notes of each save. Rank 0's notes are stored.
  std::function<void(nlohmann::json& notes)> write_notes{};

  /// Reads those notes back from `saved.notes()`, or throws to refuse the save. A run is `finished`
  /// if it has no step left.
  std::function<void(const io::SavedState& saved, bool finished)> on_resume{};

  /// Fills adapter/ in the run's folder, as `export_model` fills model/.
  std::function<void(const std::filesystem::path& folder)> export_adapter{};

  /// Weights that the program loads before every `fit`, even one that resumes. Saves leave out
  /// those that stay frozen.
  const io::BaseWeights* base = nullptr;
};

}  // namespace retape::train
