// What every trainer can be told. flags.hpp says what each setting means.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <retape/dist/data_parallel.hpp>

namespace trainer {

namespace rt = retape;
using rt::Index;

struct Options {
  std::string model;
  std::string train_data;
  std::string val_data;
  std::string output;

  std::optional<Index> epochs;
  std::optional<Index> max_steps;
  Index batch_size = 32;
  Index accum_steps = 1;
  std::uint64_t seed = 0;
  bool no_shuffle = false;
  bool no_augment = false;

  std::string optimizer = "adamw";
  double lr = 1e-3;
  double momentum = 0;
  std::optional<double> weight_decay;
  Index warmup = 0;
  std::string schedule = "constant";
  double clip_grad_norm = 0;
  std::vector<std::string> freeze;
  double layer_decay = 1;
  Index lora_rank = 0;
  std::optional<double> lora_alpha;
  std::vector<std::string> lora_targets;
  // No flags: a trainer sets them for its model.
  std::vector<std::string> usual_lora_targets{"*.query", "*.value"};
  std::string head = "classifier.*";  ///< what trains beside the adapters

  std::optional<Index> save_every;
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
};

}  // namespace trainer
