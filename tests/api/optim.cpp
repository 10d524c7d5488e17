#include <array>
#include <string_view>
#include <type_traits>

#include <retape/retape.hpp>

#include "pins.hpp"

namespace api::optimizers {

namespace optim = rt::optim;

static_assert(std::derived_from<optim::AdamW, optim::Optimizer> && std::movable<optim::AdamW>);
static_assert(std::derived_from<optim::SGD, optim::Optimizer> && std::movable<optim::SGD>);
static_assert(std::has_virtual_destructor_v<optim::Optimizer>);

void construction(const rt::ParameterList& list) {
  are<optim::AdamW>(
      optim::AdamW(list),
      optim::AdamW(list, {.lr = 0.1, .betas = {0.9, 0.95}, .eps = 1e-6, .weight_decay = 0}));
  constexpr optim::AdamWOptions a{};
  static_assert(a.lr == 1e-3 && a.betas[0] == 0.9 && a.betas[1] == 0.999 && a.eps == 1e-8 &&
                a.weight_decay == 1e-2);

  are<optim::SGD>(
      optim::SGD(list),
      optim::SGD(list, {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true}));
  constexpr optim::SGDOptions s{};
  static_assert(s.lr == 1e-3 && s.momentum == 0 && s.weight_decay == 0 && !s.nesterov);
}

void steps(optim::Optimizer& optimizer, const rt::ParameterList& list) {
  optimizer.step();
  optimizer.zero_grad();
  optimizer.set_lr(0.1);
  optimizer.set_lr_scale(list, 0.5);
  optimizer.set_weight_decay(list, 0);
  are<double>(optimizer.lr());
  are<rt::ParameterList>(optimizer.parameters());

  are<optim::GradNorm>(optim::grad_norm(list), optim::clip_grad_norm(list, 1),
                       rt::clip_grad_norm(list, 1));
  static_assert(std::convertible_to<optim::GradNorm, double>);
}

static_assert(std::derived_from<optim::Muon, optim::Optimizer> && std::movable<optim::Muon>);

void muon(const rt::ParameterList& list) {
  are<optim::Muon>(optim::Muon(list),
                   optim::Muon(list, {.lr = 0.02,
                                      .weight_decay = 0,
                                      .momentum = 0.9,
                                      .nesterov = false,
                                      .ns_coefficients = {2, -1.5, 0.5},
                                      .eps = 1e-6,
                                      .ns_steps = 3,
                                      .adjust_lr_fn = optim::AdjustLr::match_rms_adamw}));
  constexpr optim::MuonOptions m{};
  static_assert(m.lr == 1e-3 && m.weight_decay == 0.1 && m.momentum == 0.95 && m.nesterov &&
                m.eps == 1e-7 && m.ns_steps == 5 && m.adjust_lr_fn == optim::AdjustLr::original);
  are<rt::ParameterList>(optim::hidden_matrices(list, list), optim::hidden_matrices(list));
  are<bool>(list[0].is_linear_weight());
}

struct Stateless {
  static constexpr std::string_view name = "Stateless";
  float lr = 1;
  void update_element(float& weight, float gradient, optim::Step step) const;
};

struct Prepared {
  static constexpr std::string_view name = "Prepared";
  double lr = 1, weight_decay = 0;
  std::array<optim::State, 1> state() const;
  template <class T>
  T prepare(optim::Step step) const {
    return static_cast<T>(step.number);
  }
  template <class T>
  RETAPE_HOST_DEVICE void update_element(T& weight, T gradient, T& state, T prepared) const {
    weight = state += gradient * prepared;
  }
};

struct Whole {
  static constexpr std::string_view name = "Whole";
  double lr = 1;
  auto state(const rt::Shape& shape) const {
    return std::array{optim::State{.name = "s", .shape = shape, .initial = 1, .enabled = true}};
  }
  void update_tensor(Tensor& weight, const Tensor& gradient, Tensor& state, optim::Step step) const;
};

static_assert(optim::Rule<Stateless> && optim::Rule<optim::AdamWOptions> && !optim::Rule<int>);

void rules(const rt::ParameterList& list) {
  optim::RuleOptimizer<Stateless> mine(list, {.lr = 0.5});
  optim::Optimizer& optimizer = mine;
  optimizer.set_rule(list, Prepared{});
  optimizer.set_rule(list, Whole{});
  optimizer.set_range(list[0], 0, 16);
  are<bool>(optimizer.needs_whole_tensor(list[0]));
  are<Tensor>(optimizer.state<float>(list[0], "s"), optimizer.state<float, rt::Cpu>(list[0], "s"));
  optim::compile_rule<Whole, rt::Cpu>();
}

void update_by_hand(Parameter& weight, double lr) { weight.add_(rt::sign(weight.grad()), -lr); }

void schedules() {
  using optim::Decay;
  are<Decay>(Decay::constant, Decay::linear, Decay::cosine);
  const optim::LrSchedule schedule{
      .lr = 0.1, .warmup_steps = 1, .total_steps = 9, .decay = Decay::cosine, .final_lr = 0.01};
  are<double>(schedule(0));
  constexpr optim::LrSchedule d{};
  static_assert(d.lr == 1e-3 && d.warmup_steps == 0 && d.total_steps == 0 &&
                d.decay == Decay::constant && d.final_lr == 0);
}

void scaling(optim::Optimizer& optimizer, const Tensor& loss) {
  optim::GradScaler scaler;
  are<optim::GradScaler>(optim::GradScaler({.init_scale = 8,
                                            .growth_factor = 4,
                                            .backoff_factor = 0.25,
                                            .growth_interval = 10,
                                            .enabled = false}));
  constexpr optim::GradScalerOptions d{};
  static_assert(d.init_scale == 65536 && d.growth_factor == 2 && d.backoff_factor == 0.5 &&
                d.growth_interval == 2000 && d.enabled);
  are<double>(scaler.get_scale());
  are<Tensor>(scaler.scale(loss));
  scaler.unscale_(optimizer);
  are<bool>(scaler.step(optimizer));
  scaler.update();
}

}  // namespace api::optimizers
