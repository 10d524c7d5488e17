#include <doctest/doctest.h>

#include <vector>

#include <retape/mpi.hpp>

#include "dist/pair.hpp"

namespace gradient_hook_test {

namespace rt = retape;
using doctest::Approx;
using doctest::Contains;
using rt::testing::Pair;
using Value = rt::Tensor<double>;

Value one_element(double value) { return rt::full<double>({1}, value); }

TEST_CASE("a hook sees each micro-batch's own gradient, without its weight, before the reduction") {
  Pair pair;
  rt::dist::DataParallel parallel(pair.world, pair.all(), {.warn = nullptr});
  const int ranks = pair.world.size();
  const double own = pair.world.rank() + 1;
  std::vector<double> seen;
  pair.a.register_hook([&](const Value& gradient) {
    seen.push_back(gradient.item());
    return one_element(gradient.item() * gradient.item());
  });

  double squares = 0;
  for (int rank = 1; rank <= ranks; ++rank) squares += rank * rank;
  for (int step = 0; step < 2; ++step) {  // the second finds the gradient's place in a bucket
    seen.clear();
    parallel.accumulate(pair.a * own + pair.a * own, 8);
    parallel.backward(pair.a.reshape({1, 1}) * 3, 2);
    CHECK(seen == std::vector{2 * own, 3.0});
    CHECK(pair.a.grad().item() == Approx((8 * 4 * squares + 2 * 9 * ranks) / (10 * ranks)));
    pair.a.zero_grad();
  }

  const rt::MemoryBudget budget(1024);
  parallel.backward(pair.a, 4);
  CHECK(pair.a.grad().item() == Approx(1));
  CHECK(seen.size() == 3);
}

TEST_CASE("a gradient that a hook keeps is no window of a bucket") {
  Pair pair;
  rt::dist::DataParallel parallel(pair.world, pair.all(), {.warn = nullptr});
  std::vector<Value> kept;
  for (int step = 1; step <= 3; ++step) {
    const Value view = pair.a.reshape({1, 1});
    view.register_hook([&](const Value& gradient) { kept.push_back(gradient); });
    parallel.backward(view * (step + pair.world.rank()));
    pair.a.zero_grad();
  }
  for (int step = 1; step <= 3; ++step) CHECK(kept.at(step - 1).item() == step + pair.world.rank());
}

TEST_CASE("set_grad works before and after the reduction") {
  Pair pair;
  rt::dist::DataParallel parallel(pair.world, pair.all());
  rt::optim::SGD optimizer(pair.all(), {.lr = 1});
  const int ranks = pair.world.size();
  parallel.backward(pair.both());
  optimizer.zero_grad();

  SUBCASE("after it, the optimizer takes the new value, and the next step is right") {
    parallel.backward(pair.only_a());
    pair.a.set_grad(one_element(0.25));
    pair.b.set_grad(one_element(2));
    optimizer.step();
    CHECK(pair.a.item() == 0.75);
    CHECK(pair.b.item() == 3);
    optimizer.zero_grad();
    parallel.backward(pair.both());
    CHECK(pair.a.grad().item() == Approx(3));
  }
  SUBCASE("before it, the new value is this rank's weighted sum so far") {
    parallel.accumulate(pair.only_a(), 3);
    pair.a.set_grad(one_element(10));
    if (pair.last) pair.b.set_grad(one_element(12));  // no micro-batch uses it
    CHECK_THROWS_WITH(optimizer.step(), Contains("was not reduced"));
    parallel.backward(pair.only_a(), 1);
    CHECK(pair.a.grad().item() == Approx((10 + 2) / 4.0));
    CHECK(pair.b.grad().item() == Approx(12 / (4.0 * ranks)));
    optimizer.step();
  }
  SUBCASE("it does not make one rank's gradient pass for a reduced one") {
    pair.only_a().backward();
    pair.a.set_grad(pair.a.grad() * 2);
    CHECK_THROWS_WITH(optimizer.step(), Contains("was not reduced"));
    pair.a.zero_grad();
    pair.a.set_grad(one_element(1));
    optimizer.step();
    CHECK(pair.a.item() == 0);
  }
  SUBCASE("one from before the step's first micro-batch counts as left over") {
    pair.a.set_grad(one_element(1));
    CHECK_THROWS_WITH(parallel.backward(pair.both()), Contains("call zero_grad()"));
  }
  parallel.check_replicas();
}

}  // namespace gradient_hook_test
