// Gradients that a backward pass left half-written.
#include <doctest/doctest.h>

#include <optional>
#include <stdexcept>

#include <retape/retape.hpp>

#include "support/hungry_op.hpp"

namespace partial_gradient_test {

using namespace retape;
using doctest::Contains;

/// The identity. From some step on, its backward needs more memory on the same shapes, or throws.
struct Changeable : testing::Hungry {
  const Index* appetite;

  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): ops have no virtual members
  void backward(const Backward<double>& pass) const {
    if (*appetite < 0) throw std::runtime_error("the op failed");
    Hungry{*appetite}.backward(pass);
  }
};

struct Run {
  Parameter<double> early = ones<double>({1}), late = ones<double>({1});
  optim::SGD of_early{{early}, {.lr = 0.25}}, of_late{{late}, {.lr = 0.25}};
  Index appetite = 8;

  Tensor<double> loss() const { return apply_op(Changeable{{}, &appetite}, early) + late; }

  void zero_grad() {
    of_early.zero_grad();
    of_late.zero_grad();
  }
};

TEST_CASE_FIXTURE(Run, "gradients of a pass that threw are refused until zero_grad") {
  std::optional<MemoryBudget> budget;
  Index later = -1;
  SUBCASE("the op throws") {}
  SUBCASE("the budget refuses") {
    budget.emplace(1_MiB);
    later = 4 << 20;
  }
  loss().backward();
  zero_grad();

  appetite = later;
  CHECK_THROWS(loss().backward());
  REQUIRE(late.has_grad());
  REQUIRE_FALSE(early.has_grad());
  CHECK_THROWS_WITH(of_early.step(), Contains("a backward pass threw part-way"));
  CHECK_THROWS_WITH(of_late.step(), Contains("a backward pass threw part-way"));
  CHECK_THROWS_WITH(late.add_(late.grad(), -1), Contains("threw part-way"));
  CHECK_THROWS_WITH(late = late - late.grad(), Contains("threw part-way"));

  budget.reset();
  appetite = 8;
  loss().backward();  // a good pass on top does not mend them
  CHECK_THROWS_WITH(of_late.step(), Contains("call zero_grad()"));

  zero_grad();
  loss().backward();
  of_early.step();
  of_late.step();
  CHECK(early.item() == 0.75);
  CHECK(late.item() == 0.75);
}

TEST_CASE_FIXTURE(Run, "a failure that leaves the gradients as they were refuses nothing") {
  (early + late).backward();
  SUBCASE("rt::grad") {
    appetite = -1;
    CHECK_THROWS(grad(loss(), {early.eval()}));
  }
  SUBCASE("a budget's first pass, which is undone") {
    appetite = 4 << 20;
    const MemoryBudget budget(1_MiB);
    CHECK_THROWS(loss().backward());
  }
  of_late.step();
  CHECK(late.item() == 0.75);
}

}  // namespace partial_gradient_test
