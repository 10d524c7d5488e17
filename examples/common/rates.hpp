// The learning rate and its schedule: the flags', or else those that suit what the run starts from.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <iomanip>
#include <string>

#include <retape/optim/lr_schedule.hpp>

#include "options.hpp"

namespace trainer {

/// What the parameters that train start from.
struct Start {
  enum class Kind { random, pretrained, adapters, head_alone };

  Kind kind = Kind::random;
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
            options.has_flag("--warmup") ? options.warmup : warmup,
            options.has_flag("--schedule") ? options.settings.at("--schedule") : schedule,
            options.has_flag("--clip-grad-norm") ? options.clip_grad_norm : clip_grad_norm,
            options.has_flag("--layer-decay") ? options.layer_decay : layer_decay};
  }

  rt::optim::Decay decay() const {
    if (schedule == "linear") return rt::optim::Decay::linear;
    return schedule == "cosine" ? rt::optim::Decay::cosine : rt::optim::Decay::constant;
  }

  /// The flags that would give these rates.
  std::string text(const Options& options) const {
    std::string flags = join("--lr ", lr);
    if (head_lr != lr) flags += join(" --head-lr ", head_lr);
    if (layer_decay != 1 || options.layer_decay != 1) {
      flags += join(" --layer-decay ", layer_decay);
    }
    return join(flags, " --warmup ", warmup, " --schedule ", schedule, " --clip-grad-norm ",
                clip_grad_norm);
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
  return std::stod(join(std::setprecision(2), rate));
}

/// The default rate comes with its recipe. A rate that the user gives is used as it is, as in
/// PyTorch: no warmup, decay or clipping but what other flags ask for.
inline Rates first_rates(Start start, Index total_steps, const Options& options) {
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

/// The default rates of a run that was saved after `step`, at the rate `last_lr`. `plan` is that
/// note of the save.
inline Rates saved_rates(Index step, const nlohmann::json& plan, double last_lr,
                         const Options& options) {
  if (plan.contains("rates")) return plan["rates"].get<Rates>().with_flags(options);
  // A save of release 0.1 has only its last rate, which the schedule leads back to the peak.
  const Index done = step + plan.at("schedule_shift").get<Index>();
  const Rates unit = Rates::plain(1, options);
  const rt::optim::LrSchedule shares{.lr = 1,
                                     .warmup_steps = unit.warmup,
                                     .total_steps = done + plan.at("steps_left").get<Index>(),
                                     .decay = unit.decay()};
  return Rates::plain(last_lr / shares(done - 1), options);
}

}  // namespace trainer
