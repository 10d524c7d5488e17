// The bodies of program.hpp.
#pragma once

#include <retape/train.hpp>

#include "gpu.hpp"
#include "hub_model.hpp"
#include "program.hpp"

namespace trainer {

inline void add_data_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group(rt::cli::groups::files);
  app.add_option("--model", options.model,
                 "A Hugging Face folder, org/name on the hub, or the name of a preset")
      ->required();
  app.add_option("--revision", options.revision,
                 "The branch, tag or commit of a --model on the hub. Default: main");
  app.add_option("--adapter", options.adapter,
                 "A PEFT folder with LoRA adapters for --model, to use or to train further")
      ->check(CLI::ExistingDirectory.description(""))
      ->type_name("DIR");
  app.add_option("--train-data", options.train_data, "The training set");
  app.add_option("--val-data", options.val_data, "Evaluated after each epoch; alone: only that");
}

/// Without --lr, the defaults of the loop's flags for the rate are those of rates.hpp.
inline void describe_rate_flags(CLI::App& app, const Options& options) {
  const auto describe = [&](const char* flag, const std::string& help) {
    app.get_option(flag)->default_str("")->description(help);
  };
  describe("--lr",
           "The peak learning rate. Default: one that suits a pretrained, LoRA or random start, "
           "with its warmup, schedule and clipping");
  describe("--warmup", "Steps in which the rate rises. Default: a tenth of the run; with --lr, 0");
  describe("--schedule",
           "How it then falls. Default: " + options.usual_rates.schedule + "; with --lr, constant");
  describe("--clip-grad-norm", "The largest gradient norm; 0 is off. Default: 1; with --lr, 0");
}

inline void add_optimizer_flags(CLI::App& app, Options& options) {
  const CLI::Validator non_negative = number("0 or more", [](double x) { return x >= 0; });
  app.option_defaults()->group(rt::cli::groups::optimizer);
  app.add_option("--optimizer", options.optimizer,
                 "muon is Muon for the blocks' matrices, and AdamW for the rest")
      ->check(CLI::IsMember({"adamw", "sgd", "muon"}));
  app.add_option("--head-lr", options.head_lr,
                 "The peak rate of the head. Default: higher for a new one; with --lr, that")
      ->check(non_negative);
  app.add_option("--momentum", options.momentum, "For sgd")
      ->check(number("in [0, 1)", [](double x) { return x >= 0 && x < 1; }));
  app.add_option("--weight-decay", options.weight_decay,
                 "Not on biases and norms. Default: 0.01, but 0 for sgd")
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
  std::string help = "The layers to adapt. Default:";
  for (const std::string& glob : options.usual_lora_targets) help += join(' ', glob);
  app.add_option("--lora-target", options.lora_targets, help)
      ->type_name("GLOB")
      ->default_str("")
      ->take_all();
}

inline void add_execution_flags(CLI::App& app, Options& options) {
  app.option_defaults()->group(rt::cli::groups::execution);
  app.add_option("--device", options.device)->check(CLI::IsMember({"cpu", "cuda"}));
  app.add_option("--precision", options.precision, "fp16 comes with loss scaling")
      ->check(CLI::IsMember({"fp32", "bf16", "fp16"}));
  app.add_flag("--grad-checkpointing,!--no-grad-checkpointing", options.grad_checkpointing,
               "Recompute each block in the backward pass")
      ->take_last();
}

/// Checks the rules that no single flag can.
inline void check_flags(const Options& options) {
  rt::require(!options.train_data.empty() || !options.val_data.empty() || !options.predict.empty(),
              "no data", "give --train-data, --val-data or both");
  rt::require(options.predict.empty() || !options.no_output, "--predict",
              "it writes to the run's folder, so leave out --no-output");
  rt::require(options.adapter.empty() || options.lora_rank == 0, "--lora-rank",
              "--adapter brings its own ranks and targets; give only one of the two");
  rt::require(!options.head_lr || options.lr != 0, "--head-lr",
              "it needs an --lr above 0; to train the head alone, --freeze the rest");
  rt::require(options.momentum == 0 || options.optimizer == "sgd", "--momentum",
              "only --optimizer sgd takes it");
  rt::require(options.lora_rank > 0 || (!options.lora_alpha && options.lora_targets.empty()),
              options.lora_alpha ? "--lora-alpha" : "--lora-target", "it needs --lora-rank");
  rt::require(options.resume.empty() || !options.train_data.empty(), "--resume",
              "it needs --train-data; to evaluate a run, give its model/ as --model");
  rt::require(!options.new_head || !options.train_data.empty(), "--new-head",
              "it needs --train-data");
  rt::require(options.memory_report.empty() || !options.train_data.empty(), "--memory-report",
              "it needs --train-data");
  rt::require(!options.on_gpu() || start_on_gpu != nullptr, "--device",
              "this build has no CUDA backend; use cpu, or build the preset cuda");
  rt::require(!options.tf32 || (options.on_gpu() && options.precision == "fp32"), "--tf32",
              "only --device cuda with --precision fp32 takes it");
}

inline Options& named(Options& options, const std::string& name) {
  options.name = name;
  return options;
}

RETAPE_INLINE Program::Program(const std::string& name, const std::string& description,
                               Options& options)
    : options_(options), program_(named(options, name), description) {
  CLI::App& app = flags();
  app.remove_option(app.get_option("--drop-last"));  // the trainers learn from every sample
  add_data_flags(app, options);
  describe_rate_flags(app, options);
  add_optimizer_flags(app, options);
  add_execution_flags(app, options);
  app.option_defaults()->group(rt::cli::groups::samples);  // a trainer's own flags join this group
  app.add_flag("--no-augment", options.no_augment, "Do not augment images");
  app.final_callback([&options] { check_flags(options); });
}

RETAPE_INLINE void Program::add_class_flags() {
  flags()
      .add_flag("--new-head", options_.new_head,
                "Take the classes from the data, and train a new head in place of the model's")
      ->group(rt::cli::groups::files);
  flags()
      .add_flag("--exact-labels", options_.exact_labels,
                "Take every label as it is written: 'a' and 'A', 0.5 and NaN are all classes")
      ->group(rt::cli::groups::files);
}

RETAPE_INLINE void Program::add_predict_flag(const std::string& description) {
  flags().option_defaults()->group(rt::cli::groups::prediction);
  flags().add_option("--predict", options_.predict, description)->type_name("PATH");
}

RETAPE_INLINE int Program::run(int argc, char** argv, const rt::cli::Program::Body& body) {
  const auto with_model = [&] {
    fetch_hub_model(options_);
    body();
  };
  return program_.run(argc, argv, with_model, [&](const rt::train::Options& options) {
    if (!options_.on_gpu() || start_on_gpu == nullptr) return rt::train::start<rt::Cpu>(options);
    options_.workers_given = flags().count("--workers") > 0;
    return start_on_gpu(options);
  });
}

}  // namespace trainer
