#include <set>

#include "models/fixtures.hpp"

namespace model_tests {
namespace {

struct BudgetedBert {
  static MaskedLm seeded_model() {
    rt::manual_seed(0);
    return MaskedLm({.vocab_size = 19,
                     .hidden_size = 32,
                     .num_hidden_layers = 8,
                     .num_attention_heads = 2,
                     .intermediate_size = 128,
                     .max_position_embeddings = 32});
  }

  /// The weights after a step on each length.
  std::vector<rt::testing::Bits> train(const std::vector<Index>& lengths) {
    rt::optim::AdamW optimizer(parameters);
    rt::reset_peak_memory_stats();
    for (const Index length : lengths) {
      const auto ids = rt::randint(1, 19, {4, length});
      rt::cross_entropy(model({ids}).flatten(0, 1), ids.flatten()).backward();
      optimizer.step();
      optimizer.zero_grad();
    }
    peak = rt::memory_stats().peak_activation_bytes;
    std::vector<rt::testing::Bits> weights;
    for (const auto& parameter : parameters) weights.push_back(bits(parameter.as<float>()));
    return weights;
  }

  MaskedLm model = seeded_model();
  rt::ParameterList parameters = nn::parameters(model);
  std::size_t peak = 0;
};

TEST_CASE("BERT with dropout and changing lengths trains to the same bits under any budget") {
  const std::vector<Index> lengths{32, 9, 25, 32, 32, 17, 25};
  BudgetedBert plain;
  const auto expected = plain.train(lengths);
  for (const std::size_t percent : {65U, 25U, 15U}) {
    CAPTURE(percent);
    BudgetedBert budgeted;
    const rt::MemoryBudget budget(plain.peak * percent / 100);
    CHECK(budgeted.train(lengths) == expected);
    CHECK(budgeted.peak <= budget.bytes());
    CHECK(budget.report().planned_backward_bytes == budget.report().backward_bytes);
  }
}

TEST_CASE("a mild budget drops the results of norms, and no product") {
  BudgetedBert bert;
  bert.train({32});
  const rt::MemoryBudget budget(bert.peak * 92 / 100);
  for (int step = 0; step < 2; ++step) {
    bert.train({32});
    std::set<std::string> recomputed;
    for (const auto& op : budget.report().ops) {
      if (op.pass == rt::MemoryReport::Pass::recompute) recomputed.insert(op.name);
    }
    CHECK(recomputed.contains("layer_norm"));
    CHECK_FALSE(recomputed.contains("linear"));
    CHECK_FALSE(recomputed.contains("attention"));
  }
}

TEST_CASE("weights are saved and loaded under a budget that is smaller than they are") {
  BudgetedBert bert;
  const ScratchFolder folder;
  const rt::MemoryBudget budget(rt::memory_stats().activation_bytes + 64);
  io::save_pretrained(bert.model, folder / "model");
  CHECK(io::load_pretrained(bert.model, folder / "model").missing.empty());
}

}  // namespace
}  // namespace model_tests
