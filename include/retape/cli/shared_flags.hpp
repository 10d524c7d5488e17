// The flags that every training program has: one for each of the `train::Options`.
#pragma once

#include <algorithm>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "retape/cli/config_file.hpp"
#include "retape/cli/flags.hpp"
#include "retape/cli/spelling.hpp"
#include "retape/dist/collectives.hpp"
#include "retape/train/options.hpp"

namespace retape::detail::command_line {

class SharedFlags {
 public:
  SharedFlags(train::Options& options, const std::string& description)
      : app(description, options.name),
        options_(options),
        schedule_(training::schedule_name(options.schedule)),
        shard_(shard_name(options.shard)),
        no_shuffle_(!options.shuffle) {
    app.set_config("--config", "", "Read flags from a TOML file; the command line overrides it");
    app.allow_config_extras(CLI::config_extras_mode::error);
    app.config_formatter(std::make_shared<ConfigFile>(app));
    // The last value wins, so that a script can put its user's arguments after its own.
    app.option_defaults()->take_last()->always_capture_default();
    add_output_flags();
    add_step_flags();
    add_rate_flags();
    add_saving_flags();
    add_execution_flags();
    add_parallel_flags();
    app.add_flag("--no-shuffle", no_shuffle_, "Take the samples in the order of the file")
        ->group(cli::groups::samples);
    app.add_flag("--drop-last", options.drop_last,
                 "Leave out each epoch's last step if it is short")
        ->group(cli::groups::samples);
    app.option_defaults()->group(cli::groups::program);
  }

  /// Fills the options. Returns false if the command line asks for help.
  bool parse(int argc, const char* const* argv) {
    try {
      app.parse(argc, argv);
    } catch (const CLI::Success&) {
      return false;
    } catch (const CLI::ParseError&) {
      // A misspelt flag is the cause, even where CLI11 first misses the one that was meant.
      if (app.remaining().empty()) throw;
      throw Error(explain_extra_arguments(app));
    }
    options_.shuffle = !no_shuffle_;
    for (const auto decay : {optim::Decay::constant, optim::Decay::linear, optim::Decay::cosine}) {
      if (schedule_ == training::schedule_name(decay)) options_.schedule = decay;
    }
    for (const auto level : {dist::Shard::none, dist::Shard::optimizer, dist::Shard::gradients}) {
      if (shard_ == shard_name(level)) options_.shard = level;
    }
    // A default of the program's gives way to the flag that contradicts it.
    if (given("--no-output") && options_.no_output) {
      if (!given("--output")) options_.output.clear();
      if (!given("--save-every")) options_.save_every.reset();
    }
    if (given("--output") && !given("--no-output")) options_.no_output = false;
    if (given("--max-steps") && !given("--epochs")) options_.epochs.reset();
    if (given("--epochs") && !given("--max-steps")) options_.max_steps.reset();
    training::check_options(options_);
    record();
    return true;
  }

  /// Ranks that read different --config files would otherwise drift apart unnoticed.
  void check_ranks_agree(const dist::World& world) const {
    for (const CLI::Option* flag : app.get_options()) {
      if (!decides_training(*flag) && flag->get_group() != cli::groups::saving) continue;
      const std::string here = value_of(*flag);
      const std::string first = dist::all_gather(world, here).front();
      require(here == first, flag->get_name(), "it is ", here, " here, but ", first, " on rank 0");
    }
  }

  CLI::App app;

 private:
  static CLI::Validator non_negative() {
    return cli::number("0 or more", [](double x) { return x >= 0; });
  }

  /// CLI11 cannot show the default of an optional by itself.
  template <class T>
  CLI::Option* add_optional(const std::string& name, std::optional<T>& value,
                            const std::string& help, const std::string& help_without_default = "") {
    CLI::Option* flag = app.add_option(name, value, value ? help : help + help_without_default);
    return value ? flag->default_str(join(*value)) : flag;
  }

  void add_output_flags() {
    app.option_defaults()->group(cli::groups::files);
    app.add_option(
        "--output", options_.output,
        "A folder for the metrics, the saves and the model. Default: a new one in runs/");
    app.add_flag("--no-output", options_.no_output, "Keep nothing");
  }

  void add_step_flags() {
    app.option_defaults()->group(cli::groups::steps);
    add_optional("--epochs", options_.epochs, "Passes over the training set",
                 ". Default: 1, or as many as --max-steps needs")
        ->check(cli::whole_number(1));
    add_optional("--max-steps", options_.max_steps, "Stop after this many optimizer steps")
        ->check(cli::whole_number(1));
    app.add_option("--batch-size", options_.batch_size, "Samples per forward pass of each rank")
        ->check(cli::whole_number(1));
    app.add_option("--accum-steps", options_.accum_steps, "Batches per optimizer step")
        ->check(cli::whole_number(1));
    app.add_option("--seed", options_.seed, "Decides the initial weights, the order and dropout")
        ->check(cli::whole_number(0, Index{1} << 53));
    add_optional("--eval-every", options_.eval_every,
                 "Steps between evaluations, besides each epoch's")
        ->check(cli::whole_number(1));
    app.add_option(
           "--best-by", options_.best_by,
           "Keep the model of the best evaluation by this key of metrics.jsonl, such as val_loss")
        ->type_name("KEY");
    add_optional("--patience", options_.patience,
                 "Stop after this many evaluations without a better one")
        ->check(cli::whole_number(1));
  }

  void add_rate_flags() {
    app.option_defaults()->group(cli::groups::optimizer);
    add_optional("--lr", options_.lr, "The peak learning rate", ". Default: the optimizer's")
        ->check(non_negative());
    app.add_option("--warmup", options_.warmup, "Steps in which the rate rises")
        ->check(cli::whole_number(0));
    app.add_option("--schedule", schedule_, "How it then falls")
        ->check(CLI::IsMember({"constant", "linear", "cosine"}));
    app.add_option("--clip-grad-norm", options_.clip_grad_norm,
                   "The largest gradient norm; 0 is off")
        ->check(non_negative());
  }

  void add_saving_flags() {
    app.option_defaults()->group(cli::groups::saving);
    add_optional("--save-every", options_.save_every, "Steps between saves that are kept",
                 ". Default: at the end only")
        ->check(cli::whole_number(1));
    app.add_option("--save-minutes", options_.save_minutes,
                   "Minutes between saves that the next one replaces; 0 is off")
        ->check(non_negative());
    app.add_option("--keep-saves", options_.keep_saves, "Delete all but the newest N; 0 keeps all")
        ->check(cli::whole_number(0));
    app.add_option("--resume", options_.resume,
                   "Go on from the newest save of --output, or from DIR")
        ->type_name("latest|DIR");
  }

  void add_execution_flags() {
    app.option_defaults()->group(cli::groups::execution);
    app.add_flag("--tf32", options_.tf32, "On a GPU, let fp32 products use the tensor cores")
        ->take_last();
    app.add_flag("--deterministic", options_.deterministic, "On a GPU, the same bits in every run")
        ->take_last();
    add_optional("--threads", options_.threads, "Threads of each rank that compute",
                 ". Default: OMP_NUM_THREADS, or the rank's share of the cores")
        ->check(cli::whole_number(1, 1024));
    app.add_option("--workers", options_.workers, "Threads of each rank that prepare batches ahead")
        ->check(cli::whole_number(0, 256));
    add_optional("--memory-budget", options_.memory_budget,
                 "Keep each rank's activations under this, such as 512MiB")
        ->transform(cli::byte_size())
        ->type_name("SIZE");
    add_optional("--max-memory", options_.max_memory,
                 "Keep all that each rank holds under this, by recomputing and offloading")
        ->transform(cli::byte_size())
        ->type_name("SIZE");
    app.add_option("--spill-dir", options_.spill_dir,
                   "Where a CPU offloads to. Default: $TMPDIR, or /var/tmp")
        ->type_name("DIR");
    app.add_option("--memory-report", options_.memory_report,
                   "Print where a step's memory goes, and draw it as an SVG")
        ->type_name("FILE");
    app.add_flag("--detect-anomaly", options_.detect_anomaly, "Name the first op that makes a NaN");
    app.add_option("--trace", options_.trace, "Write the first 20 steps as a trace for Perfetto")
        ->type_name("FILE");
  }

  void add_parallel_flags() {
    app.option_defaults()->group(cli::groups::parallel);
    app.add_option("--shard", shard_, "What the ranks divide; each level includes the one before")
        ->check(CLI::IsMember({"none", "optimizer", "gradients"}));
    app.add_flag("--static-graph", options_.static_graph,
                 "Fail if steps or ranks differ in their graphs")
        ->take_last();
    app.add_option("--bucket-size", options_.bucket_size,
                   "The most in one all-reduce, such as 25MiB")
        ->transform(cli::byte_size())
        ->type_name("SIZE");
    app.add_flag("--print-schedule", options_.print_schedule,
                 "Show the first backward pass of rank 0")
        ->take_last();
    app.add_option("--timeout", options_.timeout,
                   "Seconds to wait for another rank before aborting")
        ->check(cli::number("above 0", [](double x) { return x > 0; }));
  }

  bool given(const std::string& name) const { return app.count(name) > 0; }

  bool decides_training(const CLI::Option& flag) const {
    namespace groups = cli::groups;
    const std::string& group = flag.get_group();
    return &flag != app.get_help_ptr() && &flag != app.get_config_ptr() && group != groups::files &&
           group != groups::prediction && group != groups::saving && group != groups::execution &&
           group != groups::parallel;
  }

  /// The flag's values as they were written.
  static std::string value_of(const CLI::Option& flag) {
    const std::string text = CLI::detail::join(flag.reduced_results(), " ");
    return text.empty() ? std::string(train::not_given) : text;
  }

  /// Records in the options what a run needs to know of its own command line.
  void record() {
    for (const CLI::Option* flag : app.get_options()) {
      const std::string name = flag->get_name();
      if (decides_training(*flag)) options_.settings[name] = value_of(*flag);
      const std::string usual = flag->get_default_str();
      if (!usual.empty()) options_.default_settings[name] = usual;
      if (name == "--output") continue;
      std::ranges::copy(flag->reduced_results(), std::back_inserter(options_.inputs));
    }
  }

  train::Options& options_;
  std::string schedule_;
  std::string shard_;
  bool no_shuffle_;
};

}  // namespace retape::detail::command_line
