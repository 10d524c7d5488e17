// The bodies of options.hpp.
#pragma once

#include <algorithm>
#include <cmath>

#include "retape/train/options.hpp"

namespace retape::detail::training {

RETAPE_INLINE std::string option_name(const train::Options& options, std::string_view flag) {
  if (options.from_command_line) return std::string(flag);
  std::string field = join('.', flag.substr(2));
  std::ranges::replace(field, '-', '_');
  return field;
}

RETAPE_INLINE const char* schedule_name(optim::Decay schedule) {
  if (schedule == optim::Decay::constant) return "constant";
  return schedule == optim::Decay::linear ? "linear" : "cosine";
}

RETAPE_INLINE void check_options(const train::Options& options) {
  const auto name = [&](std::string_view flag) { return option_name(options, flag); };
  const auto at_least = [&](double low, std::string_view flag, double value) {
    require(std::isfinite(value) && value >= low, name(flag), "it must be ", low,
            " or more, but it is ", value);
  };
  at_least(1, "--epochs", options.epochs.value_or(1));
  at_least(1, "--max-steps", options.max_steps.value_or(1));
  at_least(1, "--batch-size", options.batch_size);
  at_least(1, "--accum-steps", options.accum_steps);
  at_least(0, "--lr", options.lr.value_or(0));
  at_least(0, "--warmup", options.warmup);
  at_least(0, "--clip-grad-norm", options.clip_grad_norm);
  at_least(1, "--eval-every", options.eval_every.value_or(1));
  at_least(1, "--patience", options.patience.value_or(1));
  at_least(1, "--save-every", options.save_every.value_or(1));
  at_least(0, "--save-minutes", options.save_minutes);
  at_least(0, "--keep-saves", options.keep_saves);
  at_least(1, "--threads", options.threads.value_or(1));
  at_least(0, "--workers", options.workers);
  require(options.spill_dir.empty() || options.max_memory, name("--spill-dir"), "it needs ",
          name("--max-memory"));
  require(!options.no_output || (options.output.empty() && !options.save_every),
          name("--no-output"), "it cannot go with ",
          name(options.save_every ? "--save-every" : "--output"));
  require(!options.no_output || (options.best_by.empty() && !options.patience),
          name(options.best_by.empty() ? "--patience" : "--best-by"),
          "the best model is kept in the run's folder, so leave out ", name("--no-output"));
  require(!options.output.empty() || options.resume != "latest", name("--resume latest"),
          "it needs ", name("--output"), ", with the folder of the run");
}

}  // namespace retape::detail::training
