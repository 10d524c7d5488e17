// The settings of a training run. docs/training.md describes each one, and retape::cli gives each a
// flag of the same name.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "retape/dist/data_parallel.hpp"
#include "retape/optim/lr_schedule.hpp"

namespace retape::train {

/// The value in `Options::settings` of a flag that the command line left out.
inline constexpr std::string_view not_given = "not given";

struct Options {
  /// The default is 1, or as many as `max_steps` needs. With both, the first to run out ends a run.
  std::optional<Index> epochs{};
  std::optional<Index> max_steps{};
  Index batch_size = 32;  ///< samples in one forward pass of one rank
  Index accum_steps = 1;  ///< batches in one optimizer step
  /// Decides the order of the samples. `start` also seeds the initial weights and dropout with it.
  std::uint64_t seed = 0;
  bool shuffle = true;
  bool drop_last = false;  ///< leave out each epoch's last step if it is short

  /// The peak learning rate. The default is the rate that the optimizer has.
  std::optional<double> lr{};
  Index warmup = 0;  ///< steps in which the rate rises to its peak
  optim::Decay schedule = optim::Decay::constant;
  double clip_grad_norm = 0;  ///< 0 is off
  /// Lets a model train although every module that has a mode is in evaluation mode.
  bool allow_eval_mode = false;

  std::optional<Index> eval_every{};  ///< steps between evaluations, besides those after each epoch
  /// A key of metrics.jsonl, such as "val_accuracy". The run ends with, and exports, the model of
  /// the best evaluation by it. "min:" or "max:" before the key says which end is best.
  std::string best_by{};
  /// Ends the run after so many evaluations without a better one. Alone, it goes by "val_loss".
  std::optional<Index> patience{};

  /// The folder for metrics, saves and the model. The default is a new one under runs/.
  std::string output{};
  bool no_output = false;             ///< keep nothing
  std::optional<Index> save_every{};  ///< steps between saves that are kept
  double save_minutes = 10;           ///< between saves that the next one replaces; 0 is off
  Index keep_saves = 0;               ///< 0 keeps all
  /// "latest" for the newest save in `output`, or the folder of a save or of another run.
  std::string resume{};

  std::optional<std::size_t> memory_budget{};  ///< in bytes, for each rank's activations
  std::optional<std::size_t> max_memory{};     ///< in bytes, for all that each rank holds
  std::string spill_dir{};      ///< where a CPU offloads to; the default is MemoryLimit's
  std::string memory_report{};  ///< an SVG file to draw a step's memory in
  std::string trace{};          ///< a file for a trace of the first steps
  bool detect_anomaly = false;
  std::optional<int> threads{};
  Index workers = 2;  ///< threads that prepare batches ahead
  bool tf32 = false;
  bool deterministic = false;  ///< a CPU always is

  /// The ranks that train together. The default is those that a launcher has started.
  std::optional<dist::World> world{};
  dist::Shard shard = dist::Shard::none;
  bool static_graph = false;
  std::size_t bucket_size = dist::DataParallelOptions{}.bucket_bytes;
  bool print_schedule = false;
  double timeout = 600;  ///< seconds to wait for another rank

  bool quiet = false;  ///< print no summary and no progress
  /// What a new folder under runs/ is named after. The default is the program's file name.
  std::string name{};
  /// The program's own settings that decide what is learnt, such as {"width", "64"}. A save records
  /// them, and a resumed run compares them.
  std::map<std::string, std::string> settings{};
  /// What a setting amounts to where its value is `not_given`.
  std::map<std::string, std::string> default_settings{};
  /// Files and folders that the run reads. One that lies in `output` is not moved aside.
  std::vector<std::string> inputs{};
  /// retape::cli sets it, so that messages name flags and not fields.
  bool from_command_line = false;
};

}  // namespace retape::train

namespace retape::detail::training {

/// How a message names an option: as its `flag`, such as "--max-steps", or as ".max_steps".
std::string option_name(const train::Options& options, std::string_view flag);

/// "constant", "linear" or "cosine".
const char* schedule_name(optim::Decay schedule);

/// Refuses values out of range, and options that contradict each other.
void check_options(const train::Options& options);

}  // namespace retape::detail::training

#ifndef RETAPE_COMPILED
#include "retape/train/options.ipp"
#endif
