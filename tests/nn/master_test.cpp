// When a 16-bit value has an fp32 master. A float model is the oracle, and exports show the
// masters.
#include <doctest/doctest.h>

#include <cmath>
#include <cstddef>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include <retape/io/pretrained.hpp>
#include <retape/io/save_history.hpp>
#include <retape/retape.hpp>

#include "support/files.hpp"

namespace master_test {

using namespace retape;

template <Floating T>
struct Model {
  nn::Linear<T> layer{1, 1, false};
  Buffer<T> mean;

  explicit Model(double value = 1) : mean(full<T>({1}, value)) {
    nn::init::constant_(layer.weight, value);
  }

  void visit(auto& member) {
    member("layer", layer);
    member("mean", mean);
  }
};

float exported(const auto& model, const std::string& name = "layer.weight") {
  const testing::ScratchFolder folder;
  io::save_pretrained(model, folder / "model");
  return io::Safetensors(folder / "model/model.safetensors").read<float>(name).item();
}

std::size_t weight_bytes() { return memory_stats().parameter_bytes; }

/// The gradient is 1 whatever the weight, so that every precision makes the same updates.
template <Floating T>
float trained(bool toggled, bool by_hand) {
  Model<T> model(1 + 0x1p-12);
  std::optional<optim::AdamW> optimizer;
  if (!by_hand) optimizer.emplace(nn::parameters(model), optim::AdamWOptions{.lr = 2e-5});
  for (int step = 0; step < 300; ++step) {
    if (toggled && (optimizer || step > 0)) {
      nn::freeze(model);
      nn::unfreeze(model);
    }
    sum(model.layer.weight).backward();
    if (optimizer) optimizer->step();
    if (by_hand) model.layer.weight.add_(model.layer.weight.grad(), -2e-5);
    nn::zero_grad(model);
  }
  return exported(model);
}

TEST_CASE("freezing and unfreezing a bf16 module in each step changes no bit") {
  for (const bool by_hand : {false, true}) {
    CHECK(trained<bf16>(true, by_hand) == trained<bf16>(false, by_hand));
    CHECK(trained<bf16>(true, by_hand) == trained<float>(false, by_hand));
  }
}

TEST_CASE("a frozen bf16 average with weight 0.001 moves as far as the formula says") {
  Model<bf16> average(1), model(2);
  nn::freeze(average);
  SUBCASE("as a module") {
    for (int step = 0; step < 200; ++step) nn::lerp_(average, model, 0.001);
  }
  SUBCASE("member by member") {
    for (int step = 0; step < 200; ++step) {
      average.layer.weight.lerp_(model.layer.weight, 0.001);
      average.mean.lerp_(model.mean, 0.001);
    }
  }
  const double expected = 2 - std::pow(0.999, 200);
  CHECK(exported(average) == doctest::Approx(expected).epsilon(1e-5));
  CHECK(exported(average, "mean") == doctest::Approx(expected).epsilon(1e-5));
  CHECK(average.layer.weight.item() == bf16(static_cast<float>(expected)));
  CHECK(average.mean.item() == average.layer.weight.item());
  CHECK(exported(nn::clone(average), "mean") == exported(average, "mean"));
}

TEST_CASE("an update in place reads another parameter's master") {
  Model<bf16> copy(0), average(1);
  const Model<bf16> model(1 + 0x1p-12);
  copy.layer.weight.copy_(model.layer.weight);
  average.layer.weight.lerp_(model.layer.weight, 0.5);
  CHECK(exported(copy) == 1 + 0x1p-12F);
  CHECK(exported(average) == 1 + 0x1p-13F);
}

TEST_CASE("merge_lora in bf16 keeps an update that is too small for bf16") {
  Model<bf16> model;
  for (int round = 1; round <= 16; ++round) {
    nn::add_lora(model, {.rank = 1, .targets = {"layer"}});
    nn::init::constant_(model.layer.lora_a, 1);
    nn::init::constant_(model.layer.lora_b, 0x1p-10);
    nn::merge_lora(model);
    CHECK(exported(model) == 1 + round * 0x1p-10);
  }
  CHECK(model.layer.weight.item() == 1 + 0x1p-6);
}

TEST_CASE("a weight that is only ever frozen has no master") {
  const testing::ScratchFolder folder;
  const std::size_t start = weight_bytes();
  Model<bf16> model(1 + 0x1p-12);
  io::save_pretrained(model, folder / "model");
  io::load_pretrained(model, folder / "model");
  io::save_state(folder / "save", {nn::parameters(model)}, 0);
  io::SavedState(folder / "save").restore({nn::parameters(model)});
  nn::freeze(model);
  const optim::AdamW optimizer(nn::parameters(model));
  io::load_pretrained(model, folder / "model");
  auto average = nn::clone(model);
  nn::lerp_(average, model, 0.5);
  CHECK(weight_bytes() - start == 4 * sizeof(bf16));

  nn::unfreeze(model);
  model.layer.weight.add_(ones<float>({}), 0x1p-12);
  const std::size_t before = weight_bytes();
  auto reference = nn::clone(model);
  nn::freeze(reference);
  CHECK(weight_bytes() - before == 2 * sizeof(bf16));
}

/// Random updates, freezing, and perhaps a resumption into a fresh model after each.
template <Floating T>
std::vector<float> random_history(unsigned seed, bool resumed) {
  const testing::ScratchFolder folder;
  std::mt19937 random(seed);
  auto model = std::make_unique<Model<T>>();
  nn::freeze(*model);
  Model<T> target(3);
  for (int step = 0; step < 24; ++step) {
    const auto choice = random() % 5;
    if (choice == 0) nn::freeze(*model);
    if (choice == 1) nn::unfreeze(*model);
    if (choice == 2) nn::lerp_(*model, target, 0x1p-11);
    if (choice == 3) model->layer.weight.add_(ones<float>({}), 0x1p-13);
    if (choice == 4) model->mean.add_(ones<float>({}), -0x1p-13);
    if (!resumed) continue;
    const std::string save = folder / std::to_string(step);
    io::save_state(save, {nn::parameters(*model)}, step);
    const bool trainable = model->layer.weight.requires_grad();
    model = std::make_unique<Model<T>>(7);
    model->layer.weight.requires_grad_(trainable);
    io::SavedState(save).restore({nn::parameters(*model)});
  }
  return {exported(*model), exported(*model, "mean")};
}

TEST_CASE("updates, freezing and resuming in any order give a float model's weights") {
  for (unsigned seed = 0; seed < 4; ++seed) {
    const std::vector<float> expected = random_history<float>(seed, false);
    CHECK(random_history<bf16>(seed, false) == expected);
    CHECK(random_history<bf16>(seed, true) == expected);
  }
}

TEST_CASE("an update that starts from the rounded value is refused") {
  Model<bf16> model;
  Parameter<bf16>& p = model.layer.weight;
  model.mean = ones<bf16>({1});
  CHECK_THROWS_WITH(model.mean = model.mean * 0.999 + 0.002, doctest::Contains("would round"));
  sum(p).backward();
  CHECK_THROWS_WITH(p.copy_(cast<float>(p) - 1e-4 * p.grad()), doctest::Contains("would round"));

  CHECK(cast<float>(p).item() == 1);
  p.copy_(full<float>({}, 2));
  const Tensor<float> logged = cast<float>(p);
  p.add_(p.grad(), -0x1p-12);
  CHECK(exported(model) == logged.item() - 0x1p-12F);
}

TEST_CASE("masking a bf16 parameter in each step keeps the small updates of the rest") {
  const auto pruned = []<class T>(T /*type*/) {
    Parameter<T> p = ones<T>({2});
    const Tensor<T> mask = cast<T>(arange<Index>(2));
    optim::AdamW optimizer({p}, {.lr = 1e-4});
    for (int step = 0; step < 200; ++step) {
      sum(p).backward();
      optimizer.step();
      optimizer.zero_grad();
      p.copy_(p * mask);
    }
    return cast<float>(cast<bf16>(p)).to_vector();
  };
  CHECK(pruned(bf16()) == pruned(0.0F));
}

}  // namespace master_test
