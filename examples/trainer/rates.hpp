// The learning rate and its schedule: the flags', or else those that suit what the run starts from.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <string>

#include <retape/optim/lr_schedule.hpp>

#include "options.hpp"

namespace trainer {

/// What the parameters that train start from.
struct Start {
  enum class Kind { random, pretrained, adapters, head_alone };

  Kind kind;
  bool new_head;  ///< a head that starts at random, on weights that do not

  const char* name() const {
    if (kind == Kind::random) return "random weights";
    if (kind == Kind::pretrained) return "pretrained weights";
    return kind == Kind::adapters ? "LoRA" : "a head on frozen weights";
  }
};

struct Rates {
  double lr = 0;
  double head_lr = 0;
  Index warmup = 0;
  std::string schedule = "constant";
  double clip_grad_norm = 0;

  /// Other flags than --lr each replace their own part.
  Rates with_flags(const Options& options) const {
    return {lr, options.head_lr.value_or(head_lr), options.warmup.value_or(warmup),
            options.schedule.value_or(schedule), options.clip_grad_norm.value_or(clip_grad_norm)};
  }

  rt::optim::LrSchedule over(Index total_steps) const {
    using rt::optim::Decay;
    Decay decay = Decay::constant;
    if (schedule == "linear") decay = Decay::linear;
    if (schedule == "cosine") decay = Decay::cosine;
    return {.lr = lr, .warmup_steps = warmup, .total_steps = total_steps, .decay = decay};
  }

  /// As the flags that give these rates.
  std::string text() const {
    return rt::detail::join(
        "--lr ", lr, head_lr == lr ? "" : rt::detail::join(" --head-lr ", head_lr), " --warmup ",
        warmup, " --schedule ", schedule, " --clip-grad-norm ", clip_grad_norm);
  }
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rates, lr, head_lr, warmup, schedule, clip_grad_norm)

/// The default rate comes with its recipe. A rate that the user gives is used as it is, as in
/// PyTorch: no warmup, decay or clipping but what other flags ask for.
inline Rates choose_rates(Start start, Index total_steps, const Options& options) {
  if (options.lr) return Rates{*options.lr, *options.lr}.with_flags(options);
  const UsualRates& usual = options.usual_rates;
  Rates rates{.lr = usual.adapters,
              .warmup = std::min(total_steps / 10, usual.longest_warmup),
              .schedule = usual.schedule,
              .clip_grad_norm = 1};
  if (start.kind == Start::Kind::random) rates.lr = usual.random;
  if (start.kind == Start::Kind::pretrained) rates.lr = usual.pretrained;
  if (options.optimizer == "sgd") rates.lr = usual.sgd;
  rates.head_lr = std::max(rates.lr, start.new_head ? usual.new_head : 0);
  return rates.with_flags(options);
}

}  // namespace trainer
