// What every trainer can be told beyond the options of the loop. program.ipp has their flags.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include <retape/train/options.hpp>

#include "text.hpp"

namespace trainer {

using rt::Index;

/// A trainer's recipe for a run without --lr. docs/trainers.md names the sources.
struct UsualRates {
  double random = 1e-3;
  double pretrained = 1e-4;
  double adapters = 1e-3;
  double sgd = 1e-2;
  std::string schedule = "cosine";
  Index longest_warmup = 1000;  ///< the warmup is otherwise a tenth of the run
};

struct Options : rt::train::Options {
  std::string model;  ///< a preset or a folder, which for a hub name is the one in the cache
  std::string revision;
  std::string train_data;
  std::string val_data;
  std::string adapter;
  std::string predict;
  bool no_augment = false;
  bool new_head = false;
  bool exact_labels = false;

  std::string optimizer = "adamw";
  std::optional<double> head_lr;
  double momentum = 0;
  std::optional<double> weight_decay;
  std::vector<std::string> freeze;
  double layer_decay = 1;
  Index lora_rank = 0;
  std::optional<double> lora_alpha;
  std::vector<std::string> lora_targets;

  std::string device = "cpu";
  std::string precision = "fp32";
  bool grad_checkpointing = false;
  bool workers_given = false;

  std::string hub_name;  ///< what --model was, if it named a model on the hub
  std::string hub_commit;

  // These have no flags: a trainer sets them for its model.
  std::string task;  ///< of a trainer that has several
  UsualRates usual_rates;
  std::vector<std::string> usual_lora_targets{"*.query", "*.value"};
  std::string head = "classifier.*";      ///< what trains beside the adapters
  std::vector<std::string> output_layer;  ///< what --head-lr is for; empty for all of `head`

  bool has_adapters() const { return lora_rank > 0 || !adapter.empty(); }
  bool on_gpu() const { return device == "cuda"; }
  bool is_first_rank() const { return world->rank() == 0; }

  /// The arguments of --model that give the same files again, even after a branch has moved.
  std::string model_name() const {
    return hub_name.empty() ? model : hub_name + " --revision " + hub_commit;
  }

  /// Whether the command line gave this flag, which must be one that a save records.
  bool has_flag(const std::string& flag) const { return settings.at(flag) != rt::train::not_given; }
};

}  // namespace trainer
