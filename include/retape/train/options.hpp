// What every trainer can be told. flags.hpp says what each setting means.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <retape/dist/data_parallel.hpp>

namespace trainer {

namespace rt = retape;
using rt::Index;

/// A trainer's recipe for a run without --lr. docs/trainers.md names the sources.
struct UsualRates {
  double random = 1e-3;
  double pretrained = 1e-4;
  double adapters = 1e-3;
  double sgd = 1e-2;
  std::string schedule = "cosine";
  Index longest_warmup = 1000;  ///< it is otherwise a tenth of the run
};

/// Stands for the value of a flag that is absent.
inline constexpr std::string_view not_given = "not given";

struct Options {
  std::string program;
  std::string model;
  std::string train_data;
  std::string val_data;
  std::string output;
  bool no_output = false;

  std::optional<Index> epochs;
  std::optional<Index> max_steps;
  Index batch_size = 32;
  Index accum_steps = 1;
  std::uint64_t seed = 0;
  bool no_shuffle = false;
  bool no_augment = false;
  bool new_head = false;
  bool exact_labels = false;

  std::string optimizer = "adamw";
  std::optional<double> lr;
  std::optional<double> head_lr;
  double momentum = 0;
  std::optional<double> weight_decay;
  std::optional<Index> warmup;
  std::optional<std::string> schedule;
  std::optional<double> clip_grad_norm;
  std::vector<std::string> freeze;
  double layer_decay = 1;
  Index lora_rank = 0;
  std::optional<double> lora_alpha;
  std::vector<std::string> lora_targets;
  // No flags: a trainer sets them for its model.
  UsualRates usual_rates;
  std::vector<std::string> usual_lora_targets{"*.query", "*.value"};
  std::string head = "classifier.*";      ///< what trains beside the adapters
  std::vector<std::string> output_layer;  ///< what --head-lr is for; empty for all of `head`

  std::optional<Index> save_every;
  double save_minutes = 10;
  Index keep_saves = 0;
  std::string resume;

  std::string device = "cpu";
  std::string precision = "fp32";
  bool tf32 = false;
  bool deterministic = false;
  std::optional<int> threads;
  Index workers = 2;
  bool grad_checkpointing = false;
  std::optional<std::size_t> memory_budget;
  std::string memory_report;
  bool detect_anomaly = false;
  std::string trace;

  bool static_graph = false;
  std::size_t bucket_bytes = rt::dist::DataParallelOptions{}.bucket_bytes;
  bool print_schedule = false;
  double timeout = 600;

  /// The flags that decide what is learnt, with their values as given.
  std::map<std::string, std::string> recipe;
  std::map<std::string, std::string> flag_defaults;
  /// The value of every flag that could name an input file.
  std::vector<std::string> paths_given;

  /// Of a flag in `recipe`.
  bool has_flag(const std::string& name) const { return recipe.at(name) != not_given; }
};

}  // namespace trainer
