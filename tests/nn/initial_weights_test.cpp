// Initial weights are computed late. The oracle is the same draw, made at once with ordinary ops.
#include <doctest/doctest.h>

#include <random>
#include <thread>
#include <vector>

#include <retape/cpu/backend.hpp>
#include <retape/nn/clone.hpp>
#include <retape/nn/embedding.hpp>
#include <retape/nn/module.hpp>

#include "support/bits.hpp"

namespace initial_weights_test {

using namespace retape;
using testing::bits;

/// Shows a 16-bit parameter's master.
template <Floating T>
Tensor<float> unrounded(const Parameter<T>& parameter) {
  return detail::constant<float, Cpu>(detail::Access::state(parameter)->widened_copy());
}

TEST_CASE_TEMPLATE("late weights equal early ones, whatever happens in between", T, float, bf16) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 choice(seed);
    const Shape shape{5, static_cast<Index>(1 + choice() % 40)};
    nn::Linear<T> late;
    nn::Linear<T> early;
    late.weight = Parameter<T>::zeros(shape);
    early.weight = zeros<T>(shape);
    manual_seed(seed);
    for (int step = 0; step < 6; ++step) {
      Generator twin = default_generator();
      switch (choice() % 9) {
        case 0:
          nn::init::uniform_(late.weight, -0.3, 0.7);
          early.weight.copy_(rand<float>(shape, &twin) * (0.7 - -0.3) + -0.3);
          break;
        case 1:
          nn::init::normal_(late.weight, 0.1, 0.02);
          early.weight.copy_(randn<float>(shape, &twin) * 0.02 + 0.1);
          break;
        case 2:
          nn::init::constant_(late.weight, 0.1);
          early.weight.copy_(full<float>({}, 0.1));
          break;
        case 3:
          for (auto* layer : {&late, &early}) nn::freeze(*layer);
          break;
        case 4:
          for (auto* layer : {&late, &early}) nn::unfreeze(*layer);
          break;
        case 5:
          for (auto* layer : {&late, &early}) layer->weight.add_(ones<float>({}), 1e-4);
          break;
        case 6:
          for (auto* layer : {&late, &early}) *layer = nn::clone(*layer);
          break;
        case 7:
          CHECK(bits(late.weight) == bits(early.weight));
          break;
        default:
          CHECK(bits(rand<float>({2})) == bits(rand<float>({2}, &twin)));
      }
      REQUIRE(default_generator() == twin);
    }
    CHECK(bits(unrounded(late.weight)) == bits(unrounded(early.weight)));
    CHECK(bits(late.weight) == bits(early.weight));
  }
}

TEST_CASE("a tensor that was read from a parameter keeps its value when that is drawn anew") {
  nn::Embedding<float> table(4, 3, 2);
  const Tensor<float> before = table.weight.detach();
  const std::vector<float> values = before.to_vector();
  CHECK(before.select(0, 2).to_vector() == std::vector<float>(3, 0));
  nn::init::normal_(table.weight);
  CHECK(table.weight.to_vector() != values);
  CHECK(before.to_vector() == values);
  CHECK_THROWS_WITH(nn::Embedding<float>(4, 3, 4), doctest::Contains("padding_idx 4"));
}

TEST_CASE("a 16-bit layer gets masters only once it is updated, and drawing takes no activations") {
  const std::size_t start = memory_stats().parameter_bytes;
  nn::Linear<bf16> layer(64, 32, /*with_bias=*/false);
  const testing::ActivationMeter activations;
  const Tensor<bf16> read = layer.weight;
  CHECK(activations.peak() == 0);
  CHECK(memory_stats().parameter_bytes - start == 64 * 32 * sizeof(bf16));
  layer.weight.add_(ones<float>({}));
  CHECK(memory_stats().parameter_bytes - start >= 64 * 32 * (sizeof(bf16) + sizeof(float)));
}

TEST_CASE("several threads may be the first to read a parameter") {
  manual_seed(3);
  const nn::Linear<float> layer(300, 300);
  std::vector<std::vector<float>> seen(4);
  {
    std::vector<std::jthread> readers;
    for (auto& values : seen) readers.emplace_back([&] { values = layer.weight.to_vector(); });
  }
  manual_seed(3);
  const std::vector<float> expected = nn::Linear<float>(300, 300).weight.to_vector();
  for (const auto& values : seen) CHECK(values == expected);
}

}  // namespace initial_weights_test
