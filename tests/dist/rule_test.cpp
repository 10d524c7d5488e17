// Users' optimizer rules under data parallelism.
#include <doctest/doctest.h>

#include <string>

#include <retape/io/save_history.hpp>
#include <retape/mpi.hpp>

#include "support/bits.hpp"
#include "support/files.hpp"
#include "support/user_rules.hpp"

namespace rule_test {

namespace rt = retape;
using doctest::Contains;
using rt::testing::bits;
using user_rules::pattern;

/// One parameter for each kind of rule, and one for Muon.
struct Weights {
  rt::Parameter<float> a = pattern(0, {4, 8}), b = pattern(1, {4, 8}), c = pattern(2, {4, 8});
  rt::ParameterList all{{a, "a"}, {b, "b"}, {c, "c"}};
  rt::optim::RuleOptimizer<user_rules::Adagrad> optimizer{all, {.lr = 0.1}};

  Weights() {
    optimizer.set_rule({b}, user_rules::Adafactor{.lr = 0.1});
    optimizer.set_rule({c}, rt::optim::MuonOptions{.lr = 0.1});
  }

  /// Its gradient is the same for all weights. The ranks' shares of that sum without rounding.
  rt::Tensor<float> loss(int step, double share) const {
    return rt::sum((a + b + c) * pattern(step, {4, 8})) * share;
  }
};

struct Job {
  rt::dist::World world = rt::dist::mpi_world();
  rt::testing::ScratchFolder own;
  std::string path = rt::dist::all_gather(world, own / "save").front();
  Weights weights;
  rt::dist::DataParallel parallel{world, weights.all};
  rt::io::TrainingState state{
      .parameters = {}, .optimizers = {&weights.optimizer}, .parallel = &parallel};
};

TEST_CASE_FIXTURE(Job, "mixed rules train and resume on all ranks as in one process") {
  const auto train = [&](int first, int end) {
    for (int step = first; step < end; ++step) {
      parallel.backward(weights.loss(step, world.rank() == 0 ? world.size() : 0));
      weights.optimizer.step();
      weights.optimizer.zero_grad();
    }
  };
  train(0, 2);
  rt::io::save_state(path, state, 2);
  train(7, 9);
  rt::io::SavedState(path).restore(state);
  train(2, 4);
  CHECK_NOTHROW(parallel.check_replicas());

  Weights alone;
  for (int step = 0; step < 4; ++step) {
    alone.loss(step, 1).backward();
    alone.optimizer.step();
    alone.optimizer.zero_grad();
  }
  for (std::size_t k = 0; k < alone.all.size(); ++k) {
    const rt::Tensor<float> difference = weights.all[k].as<float>() - alone.all[k].as<float>();
    // A third is not exact, and Muon's bf16 can turn that into a change of 2^-8 of an update.
    CHECK(rt::max(rt::abs(difference)).item() <= (world.size() <= 2 ? 0 : 2e-3));
  }
}

TEST_CASE_FIXTURE(Job, "users' rules refuse gradients that were not reduced") {
  parallel.accumulate(weights.loss(0, 1));
  CHECK_THROWS_WITH(weights.optimizer.step(), Contains("was not reduced over the ranks"));
  CHECK(bits(weights.b) == bits(pattern(1, {4, 8})));
  parallel.discard_step();
}

TEST_CASE_FIXTURE(Job, "a save that would lose the other ranks' ranges is refused") {
  if (world.rank() == world.size() - 1) weights.optimizer.set_range(weights.a, 0, 16);
  if (world.size() == 1) {
    CHECK_NOTHROW(rt::io::save_state(path, state, 0));
  } else {
    CHECK_THROWS_WITH(rt::io::save_state(path, state, 0), Contains("only a range of a parameter"));
  }
}

}  // namespace rule_test
