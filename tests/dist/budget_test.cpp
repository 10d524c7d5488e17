// A memory budget under data parallelism.
#include <doctest/doctest.h>

#include <algorithm>
#include <cstddef>
#include <optional>
#include <vector>

#include <retape/mpi.hpp>

#include "dist/twins.hpp"
#include "support/hungry_op.hpp"

namespace budget_test {

namespace rt = retape;
namespace dist = rt::dist;
using namespace rt::testing;
using doctest::Contains;
using rt::Index;
using Value = rt::Tensor<double>;

constexpr Index width = 8, rows_each = 16;
constexpr std::size_t unit = rows_each * width * sizeof(double);

struct Deep {
  using Element = double;
  std::vector<rt::nn::Linear<double>> layers;

  Deep() {
    for (int k = 0; k < 20; ++k) layers.emplace_back(width, width);
  }
  void visit(auto& member) { member("layers", layers); }

  /// With a `meal`, an op in the middle takes so many units that it does not declare.
  Value operator()(Value x, std::size_t meal = 0) const {
    for (const auto& layer : layers) {
      x = rt::tanh(layer(x));
      if (meal > 0 && &layer == &layers[15])
        x = rt::apply_op(Hungry{static_cast<Index>(meal * unit)}, x);
    }
    return x;
  }
};

struct Ranks : Twins<Deep> {
  bool last = world.rank() == world.size() - 1;
  Rows all{0, rows_each* world.size()};
  Value batch = shared_randn({all.count, width}, 1);
  Value own = all.share(world).of(batch);
  std::size_t idle = rt::memory_stats().activation_bytes;

  std::size_t units(std::size_t count) const { return idle + count * unit; }

  void check_within(const rt::MemoryBudget& budget) const {
    CHECK(rt::memory_stats().peak_activation_bytes <= budget.bytes());
    CHECK(std::ranges::count(parallel.schedule().steps, rt::Schedule::Action::recompute,
                             &rt::Schedule::Step::action) > 0);
  }

  void check_refused(const auto& step, const char* message) const {
    CHECK_THROWS_WITH_AS(step(), Contains(message), rt::Error);
    CHECK(std::ranges::none_of(parameters, &rt::AnyParameter::has_grad));
  }

  void check_next_step_is_right() {
    parallel.backward(rt::mean(model(own)));
    rt::mean(plain(batch)).backward();
    check_and_step();
  }
};

TEST_CASE_FIXTURE(Ranks, "each rank keeps to its own budget, with accumulation and buckets") {
  std::size_t meal = 0;
  SUBCASE("with the library's ops") {}
  SUBCASE("with an op that surprises one rank") { meal = last ? 7 : 0; }
  {
    const rt::MemoryBudget budget(units(12 + 3 * world.rank()));
    for (int step = 0; step < 3; ++step) {
      rt::nn::zero_grad(parameters);
      rt::reset_peak_memory_stats();
      if (step == 2) parallel.accumulate(rt::mean(model(own, meal)));
      parallel.backward(rt::mean(model(own, meal)));
      check_within(budget);
      // Once the budgets know their ops, the buckets overlap with backward.
      const rt::Schedule& schedule = parallel.schedule();
      CHECK((schedule.buckets.front().launch <
             schedule.steps.size() - 2 * schedule.buckets.size()) == (step > 0 || meal == 0));
    }
  }
  rt::mean(plain(batch)).backward();
  check_and_step();
}

TEST_CASE_FIXTURE(Ranks, "a budget never replays a gather") {
  const auto loss = [](const Value& mine, const Value& everyones) {
    return rt::mean(rt::tanh(rt::linear(mine, everyones.narrow(0, 3, 4))));
  };
  {
    const rt::MemoryBudget budget(units(12 + 3 * world.size()));
    rt::reset_peak_memory_stats();
    parallel.backward(loss(model(own), dist::all_gather(world, model(own, last ? 2 : 0))));
    check_within(budget);
  }
  loss(plain(batch), plain(batch)).backward();
  check_and_step();
}

TEST_CASE_FIXTURE(Ranks, "one rank's refusal reaches all, and leaves no gradient") {
  std::optional<rt::MemoryBudget> budget;
  const auto limit_last_to = [&](std::size_t bytes) {
    if (last) budget.emplace(bytes);
  };
  SUBCASE("after the first forward pass") {
    limit_last_to(units(1));
    check_refused([&] { parallel.backward(rt::mean(model(own))); }, "MemoryBudget: the step needs");
  }
  SUBCASE("in a later forward pass") {
    const rt::MemoryBudget outer(rt::MemoryBudget::unlimited);
    check_next_step_is_right();
    limit_last_to(units(1));
    check_refused([&] { parallel.backward(rt::mean(model(own))); }, "MemoryBudget: op 'tanh'");
  }
  const auto feast = [&] { return rt::apply_op(OpenlyHungry{{50 * unit}}, rt::mean(model(own))); };
  SUBCASE("in the plan") {
    limit_last_to(units(12));
    check_refused([&] { parallel.backward(feast()); }, "the backward of op 'hungry'");
  }
  SUBCASE("in the plan of a pass through a gather") {
    limit_last_to(units(12));
    const auto loss = [&] { return rt::sum(dist::all_gather(world, feast().reshape({1}))); };
    check_refused([&] { parallel.accumulate(loss()); }, "the backward of op 'hungry'");
  }
  SUBCASE("in a gather") {
    limit_last_to(units(1));
    if (world.size() > 1) check_refused([&] { dist::all_gather(world, own); }, "op 'all_gather'");
  }
  SUBCASE("half-way through backward") {
    budget.emplace(units(12));
    check_refused([&] { parallel.backward(rt::mean(model(own, last ? 50 : 1))); }, "op 'hungry'");
  }
  budget.reset();
  check_next_step_is_right();
}

}  // namespace budget_test
