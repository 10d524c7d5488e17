// The learning rate and its schedule: the flags', or else those that suit what the run starts from.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <iomanip>
#include <string>

#include <retape/optim/lr_schedule.hpp>

#include <retape/train/options.hpp>

namespace trainer {

/// What the parameters that train start from.
struct Start {
  enum class Kind { random, pretrained, adapters, head_alone };

  Kind kind;
  /// For a new head on pretrained weights, the L1 norm of its input; otherwise 0.
  double head_input_norm = 0;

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
  double layer_decay = 1;

  /// A constant rate, and nothing else that the flags do not ask for.
  static Rates plain(double lr, const Options& options) {
    return Rates{.lr = lr, .head_lr = lr, .layer_decay = options.layer_decay}.with_flags(options);
  }

  /// Other flags than --lr each replace their own part.
  Rates with_flags(const Options& options) const {
    return {lr,
            options.head_lr.value_or(head_lr),
            options.warmup.value_or(warmup),
            options.schedule.value_or(schedule),
            options.clip_grad_norm.value_or(clip_grad_norm),
            options.has_flag("--layer-decay") ? options.layer_decay : layer_decay};
  }

  rt::optim::LrSchedule over(Index total_steps) const {
    using rt::optim::Decay;
    Decay decay = Decay::constant;
    if (schedule == "linear") decay = Decay::linear;
    if (schedule == "cosine") decay = Decay::cosine;
    return {.lr = lr, .warmup_steps = warmup, .total_steps = total_steps, .decay = decay};
  }

  /// As the flags that give these rates.
  std::string text(const Options& options) const {
    std::string flags = rt::detail::join("--lr ", lr);
    if (head_lr != lr) flags += rt::detail::join(" --head-lr ", head_lr);
    if (layer_decay != 1 || options.layer_decay != 1) {
      flags += rt::detail::join(" --layer-decay ", layer_decay);
    }
    return rt::detail::join(flags, " --warmup ", warmup, " --schedule ", schedule,
                            " --clip-grad-norm ", clip_grad_norm);
  }
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rates, lr, head_lr, warmup, schedule, clip_grad_norm,
                                   layer_decay)

/// A new head's logits must grow by about the same amount however short the run is. One step of
/// Adam moves them by up to the rate times the L1 norm of the head's input. That norm is 20 in
/// MiniLM and 380 in BERT-Base, so no fixed rate suits both. The rate stops rising at 32 steps, the
/// shortest run on which it was measured, and is rounded so that the summary can print it exactly.
inline double new_head_rate(const Start& start, Index total_steps) {
  if (!(start.head_input_norm > 0)) return 0;
  constexpr double way = 20;
  const auto steps = static_cast<double>(std::max<Index>(total_steps, 32));
  const double rate = std::min(way / steps / start.head_input_norm, 0.05);
  return std::stod(rt::detail::join(std::setprecision(2), rate));
}

/// The default rate comes with its recipe. A rate that the user gives is used as it is, as in
/// PyTorch: no warmup, decay or clipping but what other flags ask for.
inline Rates choose_rates(Start start, Index total_steps, const Options& options) {
  if (options.lr) return Rates::plain(*options.lr, options);
  const UsualRates& usual = options.usual_rates;
  Rates rates{.lr = usual.adapters,
              .warmup = std::min(total_steps / 10, usual.longest_warmup),
              .schedule = usual.schedule,
              .clip_grad_norm = 1,
              .layer_decay = start.kind == Start::Kind::random ? 1 : options.layer_decay};
  if (start.kind == Start::Kind::random) rates.lr = usual.random;
  if (start.kind == Start::Kind::pretrained) rates.lr = usual.pretrained;
  rates.head_lr = std::max(rates.lr, new_head_rate(start, total_steps));
  if (options.optimizer == "sgd") rates.lr = rates.head_lr = usual.sgd;
  return rates.with_flags(options);
}

}  // namespace trainer
