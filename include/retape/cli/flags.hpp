// The command line that the trainers share.
#pragma once

#include <CLI/CLI.hpp>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <retape/dist/collectives.hpp>

#include "retape/cli/flag_errors.hpp"
#include "../../../examples/common/gpu.hpp"
#include "retape/train/options.hpp"

namespace trainer {

/// Accepts the finite numbers for which `allowed` holds. CLI::Range would let NaN through.
inline CLI::Validator number(const std::string& rule, auto allowed) {
  const auto check = [=](const std::string& text) {
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    const bool good = !text.empty() && *end == '\0' && std::isfinite(value) && allowed(value);
    return good ? std::string() : "must be " + rule + ", but it is '" + text + "'";
  };
  return {check, ""};
}

/// The default upper bound keeps the product of two counts inside 64 bits.
inline CLI::Validator whole_number(Index low, Index high = 1'000'000'000) {
  return number("a whole number from " + std::to_string(low) + " to " + std::to_string(high),
                [=](double x) { return x >= low && x <= high && x == std::floor(x); });
}

/// "512MiB", "1.5 GB" or "4096", as a number of bytes.
inline CLI::Validator byte_size() {
  const auto convert = [](std::string& text) -> std::string {
    const std::map<std::string, double> units{
        {"", 1},       {"b", 1},        {"k", 0x1p10},   {"kib", 0x1p10}, {"kb", 1e3},
        {"m", 0x1p20}, {"mib", 0x1p20}, {"mb", 1e6},     {"g", 0x1p30},   {"gib", 0x1p30},
        {"gb", 1e9},   {"t", 0x1p40},   {"tib", 0x1p40}, {"tb", 1e12}};
    char* rest = nullptr;
    const double count = std::strtod(text.c_str(), &rest);
    const auto unit = units.find(CLI::detail::to_lower(CLI::detail::trim_copy(rest)));
    const double bytes = unit != units.end() ? count * unit->second : 0;
    if (!(bytes >= 1 && bytes <= 0x1p50)) {
      return "must be a size from 1 byte to 1024TiB, such as 512MiB or 1.5GB, but it is '" + text +
             "'";
    }
    text = std::to_string(static_cast<Index>(bytes));
    return {};
  };
  return {convert, ""};
}

inline void add_data_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Model and data");
  app.add_option("--model", options.model, "A Hugging Face folder, or the name of a preset")
      ->required();
  app.add_option("--train-data", options.train_data, "The training set");
  app.add_option("--val-data", options.val_data, "Evaluated after each epoch; alone: only that");
  app.add_option("--output", options.output,
                 "A folder for the metrics, the saves and the model. Default: a new one in runs/");
  app.add_flag("--no-output", options.no_output, "Keep nothing");
}

inline void add_sample_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Samples");
  app.add_flag("--no-shuffle", options.no_shuffle, "Take the samples in the order of the file");
  app.add_flag("--no-augment", options.no_augment, "Do not augment images");
}

/// For the trainers that have classes.
inline void add_class_flags(CLI::App& app, Options& options) {
  app.add_flag("--new-head", options.new_head,
               "Take the classes from the data, and train a new head in place of the model's")
      ->group("Model and data");
  app.add_flag("--exact-labels", options.exact_labels,
               "Take every label as it is written: 'a' and 'A', 0.5 and NaN are all classes")
      ->group("Model and data");
}

inline void add_saving_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Saving");
  app.add_option("--save-every", options.save_every,
                 "Steps between saves that are kept. Default: at the end only")
      ->check(whole_number(1));
  app.add_option("--save-minutes", options.save_minutes,
                 "Minutes between saves that the next one replaces; 0 is off")
      ->check(number("0 or more", [](double x) { return x >= 0; }));
  app.add_option("--keep-saves", options.keep_saves, "Delete all but the newest N; 0 keeps all")
      ->check(whole_number(0));
  app.add_option("--resume", options.resume, "Go on from the newest save of --output, or from DIR")
      ->type_name("latest|DIR");
}

inline void add_step_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Steps");
  app.add_option("--epochs", options.epochs, "Default: 1, or as many as --max-steps needs")
      ->check(whole_number(1));
  app.add_option("--max-steps", options.max_steps, "Stop after this many optimizer steps")
      ->check(whole_number(1));
  app.add_option("--batch-size", options.batch_size, "Samples per forward pass of each rank")
      ->check(whole_number(1));
  app.add_option("--accum-steps", options.accum_steps, "Batches per optimizer step")
      ->check(whole_number(1));
  app.add_option("--seed", options.seed, "Decides the initial weights, the order and dropout")
      ->check(whole_number(0, Index{1} << 53));
}

inline void add_optimizer_flags(CLI::App& app, Options& options) {
  const CLI::Validator non_negative = number("0 or more", [](double x) { return x >= 0; });
  app.option_defaults()->group("Optimizer");
  app.add_option("--optimizer", options.optimizer)->check(CLI::IsMember({"adamw", "sgd"}));
  app.add_option("--lr", options.lr,
                 "The peak learning rate. Default: one that suits a pretrained, LoRA or random "
                 "start, with its warmup, schedule and clipping")
      ->check(non_negative);
  app.add_option("--head-lr", options.head_lr,
                 "The peak rate of the head. Default: higher for a new one; with --lr, that")
      ->check(non_negative);
  app.add_option("--momentum", options.momentum, "For sgd")
      ->check(number("in [0, 1)", [](double x) { return x >= 0 && x < 1; }));
  app.add_option("--weight-decay", options.weight_decay,
                 "Not on biases and norms. Default: 0.01 for adamw, 0 for sgd")
      ->check(non_negative);
  app.add_option("--warmup", options.warmup,
                 "Steps in which the rate rises. Default: a tenth of the run; with --lr, 0")
      ->check(whole_number(0));
  app.add_option(
         "--schedule", options.schedule,
         "How it then falls. Default: " + options.usual_rates.schedule + "; with --lr, constant")
      ->check(CLI::IsMember({"constant", "linear", "cosine"}));
  app.add_option("--clip-grad-norm", options.clip_grad_norm,
                 "The largest gradient norm; 0 is off. Default: 1; with --lr, 0")
      ->check(non_negative);
  app.add_option("--freeze", options.freeze, "Do not train parameters that match; may be repeated")
      ->type_name("GLOB")
      ->default_str("")
      ->take_all();
  app.add_option("--layer-decay", options.layer_decay,
                 "Each layer's learning rate, as a share of the next one's")
      ->check(number("in (0, 1]", [](double x) { return x > 0 && x <= 1; }));
  app.add_option("--lora-rank", options.lora_rank, "Train only adapters and the head; 0 is off")
      ->check(whole_number(0, 4096));
  app.add_option("--lora-alpha", options.lora_alpha,
                 "Adapters count alpha / rank. Default: the rank")
      ->check(number("above 0", [](double x) { return x > 0; }));
  app.add_option(
         "--lora-target", options.lora_targets,
         "The layers to adapt. Default: " + CLI::detail::join(options.usual_lora_targets, " "))
      ->type_name("GLOB")
      ->default_str("")
      ->take_all();
}

inline void add_execution_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Execution");
  app.add_option("--device", options.device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--precision", options.precision, "fp16 comes with loss scaling")
      ->check(CLI::IsMember({"fp32", "bf16", "fp16"}));
  app.add_flag("--tf32", options.tf32, "On a GPU, let fp32 products use the tensor cores")
      ->take_last();
  app.add_flag("--deterministic", options.deterministic, "On a GPU, the same bits in every run")
      ->take_last();
  app.add_option("--threads", options.threads,
                 "Default: OMP_NUM_THREADS, or the rank's share of the cores")
      ->check(whole_number(1, 1024));
  app.add_option("--workers", options.workers, "Threads of each rank that prepare batches ahead")
      ->check(whole_number(0, 256));
  app.add_flag("--grad-checkpointing,!--no-grad-checkpointing", options.grad_checkpointing,
               "Recompute each block in the backward pass")
      ->take_last();
  app.add_option("--memory-budget", options.memory_budget,
                 "Keep each rank's activations under this, such as 512MiB")
      ->transform(byte_size())
      ->type_name("SIZE");
  app.add_option("--memory-report", options.memory_report,
                 "Print where a step's memory goes, and draw it as an SVG")
      ->type_name("FILE");
  app.add_flag("--detect-anomaly", options.detect_anomaly, "Name the first op that makes a NaN");
  app.add_option("--trace", options.trace, "Write the first 20 steps as a trace for Perfetto")
      ->type_name("FILE");
}

inline void add_parallel_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group("Data parallel, under mpirun -n N");
  app.add_flag("--static-graph", options.static_graph,
               "Fail if steps or ranks differ in their graphs")
      ->take_last();
  app.add_option("--bucket-size", options.bucket_bytes, "The most in one all-reduce, such as 25MiB")
      ->transform(byte_size())
      ->type_name("SIZE");
  app.add_flag("--print-schedule", options.print_schedule, "Show the first backward pass of rank 0")
      ->take_last();
  app.add_option("--timeout", options.timeout, "Seconds to wait for another rank before aborting")
      ->check(number("above 0", [](double x) { return x > 0; }));
}

inline void add_flags(CLI::App& app, Options& options) {
  app.set_config("--config", "", "Read flags from a TOML file; the command line overrides it");
  app.allow_config_extras(CLI::config_extras_mode::error);
  app.config_formatter(std::make_shared<ConfigFile>(app));
  // The last value wins, so that a script can put its user's arguments after its own.
  app.option_defaults()->take_last()->always_capture_default();
  add_data_flags(app, options);
  add_step_flags(app, options);
  add_optimizer_flags(app, options);
  add_saving_flags(app, options);
  add_execution_flags(app, options);
  add_parallel_flags(app, options);
  add_sample_flags(app, options);  // last, so that a trainer's own flags join this group
}

/// The rules that no single flag can check.
inline void check_flags(const Options& options) {
  rt::require(!options.train_data.empty() || !options.val_data.empty(), "no data",
              "give --train-data, --val-data or both");
  rt::require(!options.head_lr || options.lr != 0, "--head-lr",
              "it needs an --lr above 0; to train the head alone, --freeze the rest");
  rt::require(options.momentum == 0 || options.optimizer == "sgd", "--momentum",
              "only --optimizer sgd takes it");
  rt::require(options.lora_rank > 0 || (!options.lora_alpha && options.lora_targets.empty()),
              options.lora_alpha ? "--lora-alpha" : "--lora-target", "it needs --lora-rank");
  rt::require(!options.no_output || (options.output.empty() && !options.save_every), "--no-output",
              "it cannot go with ", options.save_every ? "--save-every" : "--output");
  rt::require(!options.output.empty() || options.resume != "latest", "--resume latest",
              "it needs --output, with the folder of the run");
  rt::require(options.resume.empty() || !options.train_data.empty(), "--resume",
              "it needs --train-data; to evaluate a run, give its model/ as --model");
  rt::require(!options.new_head || !options.train_data.empty(), "--new-head",
              "it needs --train-data");
  rt::require(options.memory_report.empty() || !options.train_data.empty(), "--memory-report",
              "it needs --train-data");
  rt::require(!on_gpu(options) || gpu != nullptr, "--device",
              "this build has no CUDA backend; use cpu, or build the preset cuda");
  rt::require(!options.tf32 || (on_gpu(options) && options.precision == "fp32"), "--tf32",
              "only --device cuda with --precision fp32 takes it");
}

/// The values of the flags in some groups, by name.
inline std::map<std::string, std::string> flag_values(const CLI::App& app,
                                                      const std::set<std::string>& groups) {
  std::map<std::string, std::string> values;
  for (const CLI::Option* flag : app.get_options()) {
    if (!groups.contains(flag->get_group())) continue;
    std::string text;
    for (const std::string& value : flag->reduced_results()) {
      text += (text.empty() ? "" : " ") + value;
    }
    values[flag->get_name()] = text.empty() ? not_given : text;
  }
  return values;
}

inline std::map<std::string, std::string> recipe_of(const CLI::App& app) {
  return flag_values(app, {"Steps", "Optimizer", "Samples"});
}

/// Records in `options` what a run needs to know of its own command line.
inline void record_flags(const CLI::App& app, Options& options) {
  options.program = app.get_name();
  options.recipe = recipe_of(app);
  options.recipe["--model"] = options.model;  // its config and tokenizer still apply
  for (const CLI::Option* flag : app.get_options()) {
    const std::string usual = flag->get_default_str();
    if (!usual.empty()) options.flag_defaults[flag->get_name()] = usual;
    if (flag->get_name() == "--output") continue;
    std::ranges::copy(flag->reduced_results(), std::back_inserter(options.paths_given));
  }
}

/// Ranks that read different --config files would otherwise drift apart unnoticed.
inline void check_flags_agree(const CLI::App& app, const rt::dist::World& world) {
  auto flags = recipe_of(app);
  flags.merge(flag_values(app, {"Saving"}));
  for (const auto& [name, here] : flags) {
    const std::string first = rt::dist::all_gather(world, here).front();
    rt::require(here == first, name, "it is ", here, " here, but ", first, " on rank 0");
  }
}

}  // namespace trainer
