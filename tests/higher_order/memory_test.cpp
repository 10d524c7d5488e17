// Recorded backward passes under checkpoints, budgets and limits.
#include <cstddef>
#include <string>

#include <retape/higher_order/ops/tile_size.hpp>

#include "higher_order/derivatives.hpp"
#include "support/small_limit.hpp"

namespace higher_order_tests {

struct Penalised {
  std::vector<rt::testing::Bits> gradients;
  std::size_t peak;
};

/// Steps of a small transformer whose loss has the norm of its input's gradient.
Penalised penalised_steps(bool checkpointed) {
  rt::manual_seed(3);
  std::vector<rt::nn::TransformerBlock<float>> blocks;
  for (int k = 0; k < 8; ++k)
    blocks.emplace_back(8, 2, 32,
                        rt::nn::TransformerBlockOptions{.dropout = 0.1, .attention_dropout = 0.1});
  const rt::ParameterList parameters = rt::nn::parameters(blocks);
  rt::nn::freeze(parameters.matching("2.*"));
  rt::optim::SGD optimizer(parameters, {.lr = 0.01});
  Penalised result{};
  const rt::testing::ActivationMeter meter;
  for (int step = 0; step < 2; ++step) {
    const auto x = rt::randn<float>({8, 4, 8}).requires_grad_();
    rt::Tensor<float> y = x;
    for (const auto& block : blocks)
      y = rt::checkpoint([&] { return block(y); }, {.enabled = checkpointed});
    const rt::Tensor<float> loss = rt::mean(rt::sin(y));
    (loss + rt::l2_norm(rt::grad(loss, {x}, {.create_graph = true})[0])).backward();
    for (const rt::AnyParameter& parameter : parameters)
      result.gradients.push_back(rt::testing::gradient_bits(parameter.as<float>()));
    optimizer.step();
    optimizer.zero_grad();
  }
  result.peak = meter.peak();
  return result;
}

TEST_CASE("checkpoints and budgets save memory at second order, and change no bit") {
  const Penalised plain = penalised_steps(false);
  const Penalised checkpointed = penalised_steps(true);
  CHECK(checkpointed.gradients == plain.gradients);
  CHECK(checkpointed.peak < plain.peak * 2 / 3);

  std::size_t enough = 0;
  try {
    const rt::MemoryBudget budget(plain.peak / 10);
    penalised_steps(false);
  } catch (const rt::Error& error) {
    const std::string message = error.what();
    enough = std::stoull(message.substr(message.rfind('(', message.find(" bytes), but")) + 1));
  }
  REQUIRE(enough > 0);
  CHECK(enough < plain.peak * 2 / 3);
  for (const std::size_t bytes : {enough, (enough + plain.peak) / 2}) {
    CAPTURE(bytes);
    const rt::MemoryBudget budget(bytes);
    const Penalised budgeted = penalised_steps(false);
    CHECK(budgeted.gradients == plain.gradients);
    CHECK(budgeted.peak <= bytes);
  }
}

TEST_CASE("a memory limit changes no bit at second order") {
  const Penalised plain = penalised_steps(false);
  const std::size_t enough = rt::testing::limit_named_by([] {
    const rt::testing::SmallLimit<> limit(10'000);
    penalised_steps(false);
  });
  REQUIRE(enough > 0);
  const rt::testing::SmallLimit<> limit(enough);
  CHECK(penalised_steps(false).gradients == plain.gradients);
  CHECK(limit.bytes_written() > 0);
}

TEST_CASE("attention's second derivative takes memory that is linear in the length") {
  const rt::detail::ScopedValue small(rt::detail::higher::cpu_tile_size, {1, 16});
  const auto peak = [](rt::Index length) {
    const auto x = rt::randn<float>({1, 1, length, 4});
    const rt::testing::ActivationMeter meter;
    const auto loss = [](const rt::Tensor<float>& in) {
      return rt::sum(rt::square(rt::scaled_dot_product_attention(in, in, in, {.dropout_p = 0.1})));
    };
    CHECK(std::isfinite(rt::sum(rt::hvp(loss, x, x).product).item()));
    return meter.peak();
  };
  CHECK(peak(512) <= 2 * peak(256));
}

}  // namespace higher_order_tests
