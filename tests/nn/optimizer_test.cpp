// Which parameters move and how far, in every precision. pytorch_test.cpp checks the update rules.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <vector>

#include <retape/retape.hpp>

#include "support/bits.hpp"

namespace rt = retape;
namespace optim = retape::optim;
using doctest::Contains;
using rt::testing::bits;

namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

doctest::Approx near(double value) { return doctest::Approx(value).epsilon(1e-6); }

template <class T = float>
rt::Parameter<T> one() {
  return rt::ones<T>({});
}

/// A loss whose gradient is `slope` in every element. It passes through an activation of type T.
template <class T>
rt::Tensor<rt::Wide<T>> sloped(const rt::Parameter<T>& w, double slope) {
  const rt::Tensor<T> activation = w + 1;
  return rt::sum(rt::cast<rt::Wide<T>>(activation)) * slope;
}

template <class T>
float master(const rt::Parameter<T>& w) {
  return *rt::detail::state_of(w).precise().template data<float>();
}

void step(optim::Optimizer& optimizer) {
  optimizer.step();
  optimizer.zero_grad();
}

bool scaled_step(optim::GradScaler& scaler, optim::Optimizer& optimizer, const auto& loss) {
  scaler.scale(loss).backward();
  const bool stepped = scaler.step(optimizer);
  scaler.update();
  optimizer.zero_grad();
  return stepped;
}

}  // namespace

TEST_CASE_TEMPLATE("a zero gradient decays a weight, and no gradient does not", Optimizer,
                   optim::AdamW, optim::SGD) {
  const auto unused = one(), flat = one();
  Optimizer optimizer({unused, flat}, {.lr = 0.5, .weight_decay = 0.25});
  sloped(flat, 0).backward();
  step(optimizer);
  CHECK(unused.item() == 1);
  CHECK(flat.item() == 0.875);
  CHECK_FALSE(flat.has_grad());
}

TEST_CASE("steps without a gradient leave a weight's moments and its count of steps alone") {
  const auto steady = one(), pausing = one(), busy = one();
  optim::AdamW reference({steady}, {.lr = 0.1}), optimizer({pausing, busy}, {.lr = 0.1});
  for (const double slope : {1.0, -3.0, 0.5}) {
    sloped(steady, slope).backward();
    step(reference);
    sloped(busy, 1).backward();
    step(optimizer);
    sloped(pausing, slope).backward();
    step(optimizer);
    CHECK(bits(pausing) == bits(steady));
  }
}

TEST_CASE("a gradient that freezing took away is not stepped on in part") {
  auto weight = one();
  optim::AdamW optimizer({weight}, {.lr = 0.1, .weight_decay = 0});
  (weight * -100).backward();
  weight.requires_grad_(false);
  weight.requires_grad_(true);
  (weight * 1).backward();
  CHECK_THROWS_WITH(optimizer.step(), Contains("lost its gradient when it was frozen"));
  optimizer.zero_grad();
  (weight * 1).backward();
  optimizer.step();
  CHECK(weight.item() == near(0.9));
}

TEST_CASE("a weight that is unfrozen later takes its own first step") {
  auto early = one(), late = one();
  late.requires_grad_(false);
  optim::AdamW optimizer({early, late}, {.lr = 0.1, .weight_decay = 0});
  for (int k = 0; k < 4; ++k) {
    CHECK(late.item() == 1);
    late.requires_grad_(k == 3);
    (early + late).backward();
    step(optimizer);
  }
  CHECK(early.item() == near(0.6));
  CHECK(late.item() == near(0.9));
}

TEST_CASE_TEMPLATE("each parameter may have its own type, rate and decay", Optimizer, optim::AdamW,
                   optim::SGD) {
  const auto plain = one(), slow = one();
  const auto undecayed = one<double>();
  Optimizer optimizer({plain, undecayed, slow}, {.lr = 5, .weight_decay = 0.5});
  optimizer.set_lr_scale({slow}, 0.1);
  optimizer.set_weight_decay({undecayed}, 0);
  optimizer.set_lr(0.2);
  (plain + slow).backward();
  sloped(undecayed, 1).backward();
  step(optimizer);
  CHECK(plain.item() == near(0.7));
  CHECK(slow.item() == near(0.97));
  CHECK(undecayed.item() == near(0.8));
}

TEST_CASE("every element of a long parameter is measured, clipped and updated") {
  constexpr rt::Index count = 20'011;
  const rt::Parameter<double> w(rt::zeros<double>({count}));
  optim::SGD optimizer({w}, {.lr = 1, .momentum = 0.5});
  const auto slopes = rt::arange<double>(count);
  rt::sum(w * slopes).backward();
  const double norm = std::sqrt((count - 1) * count * (2 * count - 1) / 6);
  CHECK(rt::clip_grad_norm({w}, norm / 2) == near(norm));
  step(optimizer);
  CHECK(rt::sum(rt::abs(w + slopes / 2)).item() < 1e-3);
}

TEST_CASE("clipping counts a tied weight once, after a loss scale of 1024 is undone") {
  auto table = one(), head = one(), other = one();
  head.tie(table);
  optim::SGD optimizer({table, head, other}, {.lr = 1});
  optim::GradScaler scaler({.init_scale = 1024});
  scaler.scale(table + head * 2 + other * 4).backward();
  CHECK(table.grad().item() == 3 * 1024);
  scaler.unscale_(optimizer);
  CHECK(rt::clip_grad_norm(optimizer.parameters(), 1) == 5);
  CHECK(scaler.step(optimizer));
  CHECK(head.item() == near(0.4));
  CHECK(other.item() == near(0.2));
}

TEST_CASE("clipping takes one norm over gradients of different types") {
  const auto single = one();
  const auto precise = one<double>();
  sloped(single, 3).backward();
  sloped(precise, 4).backward();
  CHECK(rt::clip_grad_norm({single, precise}, 1) == 5);
  CHECK(single.grad().item() == near(0.6));
  CHECK(precise.grad().item() == near(0.8));
}

TEST_CASE("clipping leaves alone small gradients, infinite ones, and those read before") {
  const auto w = one(), overflowed = one();
  sloped(w, 2).backward();
  const auto before = w.grad();
  CHECK(rt::clip_grad_norm({w, overflowed}, 3) == 2);
  CHECK_FALSE(overflowed.has_grad());
  sloped(overflowed, infinity).backward();
  CHECK(rt::clip_grad_norm({w, overflowed}, 1) == infinity);
  CHECK(w.grad().item() == 2);
  rt::clip_grad_norm({w}, 1);
  CHECK(w.grad().item() == near(1));
  CHECK(before.item() == 2);
}

TEST_CASE("a schedule warms up, decays, and stays at its final rate") {
  const auto check_rates = [](optim::Decay decay, const std::vector<double>& rates) {
    const optim::LrSchedule schedule{
        .lr = 5, .warmup_steps = 2, .total_steps = 5, .decay = decay, .final_lr = 1};
    for (rt::Index k = 0; const double rate : rates) CHECK(schedule(k++) == near(rate));
  };
  check_rates(optim::Decay::constant, {2.5, 5, 5, 5, 5, 5, 5});
  check_rates(optim::Decay::linear, {2.5, 5, 5, 11.0 / 3, 7.0 / 3, 1, 1});
  check_rates(optim::Decay::cosine, {2.5, 5, 5, 4, 2, 1, 1});
  CHECK(optim::LrSchedule{.warmup_steps = 3, .total_steps = 3, .decay = optim::Decay::cosine}(3) ==
        0);
}

TEST_CASE("an fp16 overflow skips the step, halves the scale and leaves no trace") {
  const auto w = one<rt::fp16>(), twin = one<rt::fp16>();
  optim::AdamW optimizer({w}), reference({twin});
  optim::GradScaler scaler({.init_scale = 131072});
  for (const double scale : {65536, 32768}) {
    CHECK_FALSE(scaled_step(scaler, optimizer, sloped(w, 1)));
    CHECK(scaler.get_scale() == scale);
    CHECK(master(w) == 1);
  }
  CHECK(scaled_step(scaler, optimizer, sloped(w, 1)));
  sloped(twin, 1).backward();
  step(reference);
  CHECK(master(w) < 1);
  CHECK(master(w) == master(twin));
}

TEST_CASE("loss scaling saves a gradient that fp16 would round to zero") {
  for (const bool enabled : {false, true}) {
    const auto w = one<rt::fp16>();
    optim::SGD optimizer({w}, {.lr = 0x1p29});
    optim::GradScaler scaler({.enabled = enabled});
    CHECK(scaled_step(scaler, optimizer, sloped(w, 0x1p-30)));
    CHECK(w.item() == (enabled ? 0.5 : 1));
  }
}

TEST_CASE("the loss scale grows after a run of calm steps, which an overflow restarts") {
  const auto w = one();
  optim::SGD optimizer({w});
  optim::GradScaler scaler({.init_scale = 8, .growth_interval = 2});
  std::vector<double> scales;
  for (const double slope : {1.0, 1.0, 1.0, infinity, 1.0, 1.0}) {
    scaled_step(scaler, optimizer, sloped(w, slope));
    scales.push_back(scaler.get_scale());
  }
  CHECK(scales == std::vector<double>{8, 16, 16, 8, 8, 16});
}

TEST_CASE("the loss scale never shrinks so far that unscaling overflows") {
  const auto w = one();
  optim::SGD optimizer({w}, {.lr = 0.5});
  optim::GradScaler scaler;
  for (int k = 0; k < 200; ++k) REQUIRE_FALSE(scaled_step(scaler, optimizer, sloped(w, infinity)));
  CHECK(scaled_step(scaler, optimizer, sloped(w, 1)));
  CHECK(w.item() == 0.5);
}

TEST_CASE("a bf16 weight of 1 has a master of 0.99 after 100 AdamW steps at 1e-4") {
  const auto w = one<rt::bf16>();
  optim::AdamW optimizer({w}, {.lr = 1e-4, .weight_decay = 0});
  for (int k = 0; k < 100; ++k) {
    sloped(w, 0.3).backward();
    step(optimizer);
  }
  CHECK(std::abs(master(w) - 0.99) < 1e-5);
  CHECK(w.item() == rt::bf16(0.99F));
}

TEST_CASE("lerp_ and clamp_ work on the master, so small moves add up") {
  auto w = one<rt::bf16>();
  for (int k = 0; k < 100; ++k) w.lerp_(rt::zeros<rt::bf16>({}), 1e-4).clamp_(0, 2);
  CHECK(std::abs(master(w) - std::pow(1 - 1e-4, 100)) < 1e-5);
  CHECK(w.item() == rt::bf16(master(w)));
}

TEST_CASE_TEMPLATE("only a trainable 16-bit parameter has an fp32 master and gradient", T, rt::bf16,
                   rt::fp16) {
  const auto held = [start = rt::memory_stats()] {
    const rt::MemoryStats now = rt::memory_stats();
    return std::vector{now.parameter_bytes - start.parameter_bytes,
                       now.gradient_bytes - start.gradient_bytes};
  };
  using Bytes = decltype(held());
  rt::Parameter<T> w(rt::ones<T>({100}));
  sloped(w, 1).backward();
  sloped(w, 0x1p-14).backward();
  CHECK(w.grad().to_vector() == std::vector<float>(100, 1 + 0x1p-14F));
  CHECK(held() == Bytes{200, 400});  // the master waits for an update
  w.requires_grad_(false);
  CHECK(held() == Bytes{200, 0});
  w.requires_grad_(true);
  optim::SGD optimizer({w});
  CHECK(held() == Bytes{200, 0});  // a DataParallel may yet shard the master
  optimizer.zero_grad();
  sloped(w, 1).backward();
  optimizer.step();
  CHECK(held() == Bytes{600, 400});
}

template <class T>
float loss_of_trained_vit(int seed) {
  rt::manual_seed(seed);
  rt::models::VitForImageClassification<T> model({.image_size = 4,
                                                  .patch_size = 2,
                                                  .num_channels = 1,
                                                  .hidden_size = 16,
                                                  .num_hidden_layers = 2,
                                                  .num_attention_heads = 2,
                                                  .intermediate_size = 16,
                                                  .num_labels = 4,
                                                  .gradient_checkpointing = true});
  optim::AdamW optimizer(rt::nn::parameters(model), {.lr = 1e-2});
  optim::GradScaler scaler({.enabled = std::same_as<T, rt::fp16>});
  const auto classes = rt::randn<T>({4, 1, 4, 4});
  const auto fresh_loss = [&] {
    return rt::cross_entropy(model(classes + rt::randn<T>(classes.shape()) * 0.1), rt::arange(4));
  };
  CHECK(fresh_loss().item() > 1.2);
  for (int k = 0; k < 80; ++k) scaled_step(scaler, optimizer, fresh_loss());
  return fresh_loss().item();
}

// At this rate one run in about forty ends on a spike, and any change of rounding picks another.
TEST_CASE_TEMPLATE("a small ViT learns in 16 bits", T, rt::bf16, rt::fp16) {
  std::vector<float> losses;
  for (int seed = 0; seed < 5; ++seed) losses.push_back(loss_of_trained_vit<T>(seed));
  std::ranges::sort(losses);
  CHECK(losses[2] < 0.02);
}

TEST_CASE("bad settings and calls out of order throw by name") {
  const auto w = one();
  CHECK_THROWS_WITH(optim::AdamW(rt::ParameterList{}), "AdamW: the list of parameters is empty");
  CHECK_THROWS_WITH(optim::AdamW({w}, {.lr = -1}), Contains("AdamW: lr must be finite"));
  CHECK_THROWS_WITH(optim::AdamW({w}, {.betas = {0.9, 1}}), Contains("AdamW: a beta must lie"));
  CHECK_THROWS_WITH(optim::SGD({w}, {.nesterov = true}), "SGD: nesterov needs a momentum");
  CHECK_THROWS_WITH(rt::clip_grad_norm({w}, 0), Contains("max_norm must be positive"));
  CHECK_THROWS_WITH(optim::LrSchedule{.decay = optim::Decay::linear}(0), Contains("total_steps"));
  CHECK_THROWS_WITH(optim::GradScaler({.init_scale = infinity}), Contains("a finite init_scale"));

  optim::SGD optimizer({w});
  CHECK_THROWS_WITH(optimizer.set_lr(std::nan("")), Contains("SGD: lr must be finite"));
  CHECK_THROWS_WITH(optimizer.set_lr_scale({one()}, 2), Contains("is not one of its parameters"));
  optim::GradScaler scaler;
  CHECK_THROWS_WITH(scaler.update(), Contains("update() needs a step()"));
  scaler.step(optimizer);
  CHECK_THROWS_WITH(scaler.unscale_(optimizer), Contains("already unscaled"));
  CHECK_THROWS_WITH(scaler.step(optimizer), Contains("already stepped"));
}
