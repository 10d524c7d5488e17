#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <sstream>
#include <string>
#include <thread>
#include <vector>

#include <retape/retape.hpp>

#include "support/bits.hpp"
#include "support/hungry_op.hpp"

namespace budget_test {

namespace rt = retape;
using doctest::Contains;
using rt::testing::Bits;
using rt::testing::Hungry;
using Value = rt::Tensor<double>;
using Pass = rt::MemoryReport::Pass;

constexpr rt::Index rows = 32, width = 16;
constexpr std::size_t unit = rows * width * sizeof(double);

/// Each layer saves two values of one unit.
struct Tower {
  std::vector<rt::nn::Linear<double>> layers;
  rt::ParameterList parameters;
  std::size_t idle = rt::memory_stats().activation_bytes;

  Tower() {
    rt::manual_seed(0);
    for (int k = 0; k < 16; ++k) layers.emplace_back(width, width);
    parameters = rt::nn::parameters(*this);
    rt::reset_peak_memory_stats();
  }

  void visit(auto& member) { member("layers", layers); }

  Value through(Value x, std::size_t first, std::size_t end) const {
    for (std::size_t k = first; k < end; ++k) x = rt::tanh(layers[k](x));
    return x;
  }

  static Value input() { return rt::ones<double>({rows, width}); }
  Value loss() const { return rt::sum(through(input(), 0, 16)); }

  std::size_t units(std::size_t count) const { return idle + count * unit; }
  static std::size_t peak() { return rt::memory_stats().peak_activation_bytes; }

  std::vector<Bits> gradients() const {
    std::vector<Bits> all;
    for (const auto& each : parameters)
      all.push_back(rt::testing::gradient_bits(each.as<double>()));
    return all;
  }

  /// The work gives the same gradients under the budget, which it would otherwise pass.
  void check_fits(std::size_t count, const auto& work) const {
    rt::nn::zero_grad(parameters);
    rt::reset_peak_memory_stats();
    work();
    REQUIRE(peak() > units(count));
    const std::vector<Bits> plain = gradients();

    const rt::MemoryBudget budget(units(count));
    for (int step = 0; step < 3; ++step) {
      rt::nn::zero_grad(parameters);
      rt::reset_peak_memory_stats();
      work();
      CHECK(peak() <= units(count));
      CHECK(gradients() == plain);
    }
  }
};

std::string refusal_of(const auto& work) {
  try {
    work();
  } catch (const rt::Error& error) {
    return error.what();
  }
  return {};
}

std::size_t bytes_named_in(const std::string& refusal) {
  return std::stoull(refusal.substr(refusal.rfind('(', refusal.find(" bytes)")) + 1));
}

TEST_CASE_FIXTURE(Tower, "an ample budget recomputes nothing, and takes no more than none") {
  loss().backward();
  const std::size_t plain = peak();
  const rt::MemoryBudget budget(plain);
  loss().backward();
  CHECK(budget.report().peak_bytes == plain);
  CHECK(budget.report().cost(Pass::recompute) == 0);
}

TEST_CASE_FIXTURE(Tower, "a budget holds for whatever a step does") {
  SUBCASE("accumulation") {
    check_fits(8, [&] {
      loss().backward();
      (loss() * 3).backward();
    });
  }
  SUBCASE("two forward passes before their backward passes") {
    check_fits(10, [&] {
      const Value first = loss();
      const Value second = loss() * 3;
      first.backward();
      second.backward();
    });
  }
  SUBCASE("a retained graph") {
    check_fits(8, [&] {
      const Value total = loss();
      total.backward({.retain_graph = true});
      total.backward();
    });
  }
  SUBCASE("segments that are too large, in a segment") {
    check_fits(8, [&] {
      const auto half = [&](const Value& x, std::size_t first) {
        return rt::checkpoint([&] { return through(x, first, first + 8); });
      };
      rt::sum(rt::checkpoint([&] { return half(half(input(), 0), 8); })).backward();
    });
  }
  SUBCASE("frozen and shared layers") {
    layers[3].weight.requires_grad_(false);
    check_fits(9, [&] { rt::sum(through(through(input(), 0, 16), 2, 14)).backward(); });
  }
  SUBCASE("a metric that is on the tape") {
    check_fits(9, [&] {
      const Value hidden = through(input(), 0, 16);
      const Value metric = rt::mean(hidden + 1);
      rt::sum(hidden).backward();
    });
  }
}

TEST_CASE_FIXTURE(Tower, "backward is right after the budget has ended") {
  loss().backward();
  const std::vector<Bits> plain = gradients();
  rt::nn::zero_grad(parameters);
  std::optional<rt::MemoryBudget> budget(units(8));
  const Value total = loss();
  budget.reset();
  total.backward();
  CHECK(gradients() == plain);
}

TEST_CASE_FIXTURE(Tower, "running metrics on the tape keep no step's batch") {
  for (const std::size_t bytes : {units(12), rt::MemoryBudget::unlimited}) {
    const rt::MemoryBudget budget(bytes);
    Value running = rt::zeros<double>({});
    for (int step = 0; step < 20; ++step) {
      Value x = input();
      for (std::size_t k = 0; k < 14; ++k) {
        x = through(x, k, k + 1);
        running += rt::mean(x);
      }
      x = rt::checkpoint([&] {
        const Value hidden = through(x, 14, 16);
        running += rt::mean(hidden);
        return hidden;
      });
      const Value total = [&] {
        const Value error = rt::mean(x * x);
        running += rt::sqrt(error);
        return Value(error / 4);
      }();
      running += total;
      x = Value();
      total.backward();
      running += rt::exp(total);
    }
    CHECK(rt::memory_stats().activation_bytes < units(1));
  }
}

TEST_CASE_FIXTURE(Tower, "later steps learn from earlier ones, whatever comes between them") {
  const auto last_cost = [&](bool with_a_sum) {
    const rt::MemoryBudget budget(units(7) + 100);
    Value running = rt::zeros<double>({});
    for (int step = 0; step < 4; ++step) {
      const Value total = loss();
      total.backward();
      if (with_a_sum) running += total;
    }
    return budget.report().cost(Pass::recompute);
  };
  CHECK(last_cost(true) == last_cost(false));
}

TEST_CASE_FIXTURE(Tower, "a deep tape misleads a shallow one that begins alike only once") {
  const rt::MemoryBudget budget(units(12));
  for (const std::size_t depth : {16U, 16U, 4U, 16U, 16U, 4U}) {
    rt::sum(through(input(), 0, depth)).backward();
  }
  CHECK(budget.report().cost(Pass::recompute) == 0);
}

TEST_CASE_FIXTURE(Tower, "the least of nested budgets holds") {
  const rt::MemoryBudget outer(units(12));
  for (const std::size_t count : {8U, 100U}) {
    const rt::MemoryBudget inner(units(count));
    loss().backward();
    CHECK(inner.report().peak_bytes <= std::min(outer.bytes(), inner.bytes()));
  }
  loss().backward();
  CHECK(outer.report().peak_bytes > units(8));
}

TEST_CASE_FIXTURE(Tower, "a budget counts and binds its own thread alone") {
  const rt::MemoryBudget budget(units(8));
  Value large;
  std::thread([&] { large = rt::zeros<double>({100 * rows, width}); }).join();
  loss().backward();
  CHECK(budget.report().peak_bytes <= units(8));
}

TEST_CASE_FIXTURE(Tower, "two runs make the same decisions") {
  const auto decisions = [&] {
    const rt::MemoryBudget budget(units(7));
    std::vector<std::string> ops;
    for (int step = 0; step < 3; ++step) {
      loss().backward();
      for (const auto& op : budget.report().ops) ops.push_back(op.name + op.module);
    }
    return ops;
  };
  CHECK(decisions() == decisions());
}

TEST_CASE_FIXTURE(Tower,
                  "a refusal names the op and a budget that is enough, and changes nothing") {
  loss().backward();
  const std::vector<Bits> before = gradients();
  const auto step_within = [&](std::size_t bytes) {
    const rt::MemoryBudget budget(bytes);
    const auto feast = [&] {
      return rt::apply_op(rt::testing::OpenlyHungry{{10 * unit}}, through(input(), 0, 8));
    };
    return refusal_of([&] { rt::sum(through(feast(), 8, 16)).backward(); });
  };

  const std::string forward = step_within(units(2) - 1);
  CHECK(forward.c_str() == Contains("MemoryBudget: op 'linear' in module 'layers.0' needs"));
  CHECK(bytes_named_in(forward) == units(2));

  const std::string backward = step_within(units(8));
  CHECK(backward.c_str() == Contains("the backward of op 'hungry' after module 'layers.7' needs"));
  CHECK(gradients() == before);
  CHECK_FALSE(step_within(bytes_named_in(backward) - 1).empty());
  CHECK(step_within(bytes_named_in(backward)).empty());
  CHECK(rt::memory_stats().activation_bytes == idle);
}

TEST_CASE("a long chain takes few passes, or is refused") {
  constexpr int length = 3000;
  const Value start = rt::ones<double>({8}).requires_grad_();
  const auto passes_within = [&](std::size_t values) {
    const rt::MemoryBudget budget(rt::memory_stats().activation_bytes + 64 * values);
    Value x = start;
    for (int k = 0; k < length; ++k) x = rt::sin(x);
    rt::sum(x).backward();
    return budget.report().cost(Pass::recompute) / budget.report().cost(Pass::forward);
  };
  CHECK(passes_within(length / 10) < 1.2);
  CHECK(passes_within(40) < 4);
  const std::string refusal = refusal_of([&] { passes_within(6); });
  CHECK(refusal.c_str() == Contains("recomputation costs over 16 forward passes"));
}

TEST_CASE_FIXTURE(Tower,
                  "an op that takes more than it declares is made room for, and remembered") {
  int calls = 0;
  const auto step = [&](std::size_t meal) {
    const Hungry op{static_cast<rt::Index>(meal * unit), &calls};
    rt::sum(through(rt::apply_op(op, through(input(), 0, 14)), 14, 16)).backward();
  };
  check_fits(14, [&] { step(8); });
  CHECK(calls == 4);

  const rt::MemoryBudget budget(units(14));
  step(8);
  step(8);
  CHECK(budget.report().planned_backward_bytes >= budget.report().backward_bytes);
}

TEST_CASE_FIXTURE(Tower, "if there is no room for such an op, the gradients are put back") {
  SUBCASE("to none") {}
  SUBCASE("to those of an earlier micro-batch") { loss().backward(); }
  const std::vector<Bits> before = gradients();
  const rt::MemoryBudget budget(units(14));
  // The two ops look alike, and the one that backward meets first does fit.
  for (const std::size_t meal : {20U, 30U, 20U}) {
    const Value hidden =
        rt::apply_op(Hungry{static_cast<rt::Index>(meal * unit)}, through(input(), 0, 8));
    const Value more = rt::apply_op(Hungry{8}, through(hidden, 8, 12));
    CHECK_THROWS_WITH_AS(rt::sum(through(more, 12, 16)).backward(),
                         Contains("the backward of op 'hungry'"), rt::Error);
    CHECK(gradients() == before);
  }
}

TEST_CASE_FIXTURE(Tower, "the report tells where the memory went") {
  const rt::MemoryBudget budget(units(12));
  CHECK(budget.report().ops.empty());
  static_cast<void>(loss());  // as an evaluation would, it leaves no trace
  loss().backward();
  const rt::MemoryReport report = budget.report();
  CHECK(report.peak_bytes == peak());
  CHECK(report.parameter_bytes == rt::memory_stats().parameter_bytes);
  CHECK(std::ranges::count(report.ops, Pass::forward, &rt::MemoryReport::Op::pass) == 2 * 16 + 1);

  REQUIRE(report.modules.size() == 16);
  CHECK(report.modules[3].name == "layers.3");
  CHECK(report.modules[3].saved_bytes == 2 * unit);
  for (const auto& module : report.modules) {
    CHECK(module.kept_bytes + module.recomputed_bytes >= module.saved_bytes);
  }
  std::ostringstream text;
  text << report;
  const std::string printed = text.str();
  CHECK(printed.c_str() == Contains("layers.*                          124.0 KiB"));
}

}  // namespace budget_test
