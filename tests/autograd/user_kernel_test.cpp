// Users' ops that take threads and scratch memory, and add to gradients in place.
#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <functional>
#include <optional>
#include <random>
#include <span>
#include <stdexcept>
#include <vector>

#include <retape/retape.hpp>

#include "support/bits.hpp"
#include "support/fused_op.hpp"
#include "support/threads.hpp"

namespace user_kernel_test {

namespace rt = retape;
using doctest::Contains;
using rt::Index;
using rt::testing::Bits;
using rt::testing::GatedSum;
using rt::testing::ScopedThreads;
using Value = rt::Tensor<double>;

template <class T>
rt::Tensor<T> fused(const rt::Tensor<T>& x, const rt::Tensor<T>& a, const rt::Tensor<T>& w) {
  return rt::apply_op(GatedSum<T>{}, x, a, w);
}

struct Setting {
  bool composed = false;
  int threads = 1;
  bool checkpoints = false;
  std::optional<std::size_t> budget{};
};

struct Outcome {
  std::vector<Bits> bits;
  std::vector<double> values;
  std::size_t peak;
};

/// Two micro-batches through a chain whose layers share a weight. The seed chooses which layers
/// pass one tensor twice, and which have a residual.
template <class T>
Outcome run_chain(unsigned seed, const Setting& setting) {
  using Tensor = rt::Tensor<T>;
  const ScopedThreads threads(setting.threads);
  rt::manual_seed(seed);
  const Tensor start = rt::rand<T>({12, 7}).requires_grad_();
  const Tensor w = rt::rand<T>({7}).requires_grad_();
  const std::size_t idle = rt::memory_stats().activation_bytes;
  const rt::testing::ActivationMeter meter;
  std::optional<rt::MemoryBudget> budget;
  if (setting.budget) budget.emplace(idle + *setting.budget);
  std::mt19937 random(seed);
  for (int batch = 0; batch < 2; ++batch) {
    Tensor x = start;
    for (int layer = 0; layer < 24; ++layer) {
      const auto block = [&, choice = random()]() -> Tensor {
        const Tensor& a = choice % 2 == 0 ? x : start;
        const Tensor y =
            setting.composed ? rt::testing::composed_gated_sum(x, a, w) : fused(x, a, w);
        if (choice / 2 % 2 == 0) return rt::tanh(y);
        return rt::tanh((y + x).eval());
      };
      x = setting.checkpoints ? rt::checkpoint(block) : block();
    }
    rt::sum(x).backward();
  }
  Outcome outcome{
      {rt::testing::gradient_bits(start), rt::testing::gradient_bits(w)}, {}, meter.peak()};
  for (const Tensor& leaf : {start, w}) {
    for (const auto value : leaf.grad().to_vector()) outcome.values.push_back(value);
  }
  return outcome;
}

TEST_CASE("a user's fused op agrees with finite differences, also with one tensor passed twice") {
  const ScopedThreads threads(2);
  rt::manual_seed(0);
  const auto leaf = [](const rt::Shape& shape) {
    return rt::randn<double>(shape).requires_grad_();
  };
  const auto function = [](const auto& in) {
    return fused<double>(fused(in[0], in[0], in[2]), in[1], in[2]) + in[0];
  };
  CHECK(rt::gradcheck(function, {leaf({3, 4}), leaf({3, 4}), leaf({4})}));
  CHECK(rt::gradcheck(function, {leaf({3, 4}).detach(), leaf({3, 4}), leaf({4}).detach()}));
  CHECK(fused(leaf({0, 4}), leaf({0, 4}), leaf({4})).shape() == rt::Shape{0, 4});
}

TEST_CASE("a user's fused op has the gradients of its composed form") {
  for (unsigned seed = 0; seed < 4; ++seed) {
    const std::vector<double> expected = run_chain<double>(seed, {.composed = true}).values;
    const std::vector<double> actual = run_chain<double>(seed, {.threads = 2}).values;
    for (std::size_t k = 0; k < expected.size(); ++k) {
      CHECK(actual[k] == doctest::Approx(expected[k]).epsilon(1e-9));
    }
  }
}

TEST_CASE("a 16-bit intermediate gets what a user's op adds to its gradient") {
  const auto leaf = rt::tensor<rt::bf16>({1, 2}, {1, 2}).requires_grad_();
  const rt::Tensor<rt::bf16> x = leaf * 2;
  rt::sum(fused(x, x, rt::ones<rt::bf16>({2}))).backward();  // x0^2 + x1 (x0 + x1)
  CHECK(leaf.grad().to_vector() == std::vector<float>{2 * (2 * 2 + 4), 2 * (2 + 2 * 4)});
}

TEST_CASE_TEMPLATE("threads, checkpoints and budgets change no bit of a user's fused op", T, double,
                   rt::bf16) {
  for (unsigned seed = 0; seed < 4; ++seed) {
    CAPTURE(seed);
    const Outcome plain = run_chain<T>(seed, {});
    CHECK(run_chain<T>(seed, {.threads = 3}).bits == plain.bits);
    CHECK(run_chain<T>(seed, {.threads = 2, .checkpoints = true}).bits == plain.bits);
    const std::size_t limit = plain.peak / 2;
    const Outcome bounded = run_chain<T>(seed, {.threads = 2, .budget = limit});
    CHECK(bounded.bits == plain.bits);
    CHECK(bounded.peak <= limit);
  }
}

/// The identity, with whatever backward a test gives it.
struct Identity {
  static constexpr std::string_view name = "identity";
  std::function<void(const rt::Backward<double>&)> backward;

  rt::Shape shape(rt::InputShapes in) const { return in[0]; }
  void forward(const rt::Forward<double>& pass) const { pass.set_output(0, pass.input(0)); }
};

TEST_CASE("the three ways to give a gradient add up, in any order") {
  for (const bool accumulator_first : {false, true}) {
    const Value x = rt::ones<double>({}).requires_grad_();
    const Identity op{[=](const auto& pass) {
      if (accumulator_first) *pass.input_grad_accumulator(0) += 1;
      *pass.input_grad(0) = 10;
      if (!accumulator_first) *pass.input_grad_accumulator(0) += 1;
      pass.add_input_grad(0, pass.output_grad() * 100);
      *pass.input_grad_accumulator(0) += 1000;
    }};
    for (int pass = 1; pass <= 2; ++pass) {
      rt::apply_op(op, x).backward();
      CHECK(x.grad().item() == pass * 1111);
    }
  }
}

TEST_CASE("a task that allocates, or asks for a gradient, is refused on any number of threads") {
  using Pass = rt::Backward<double>;
  const auto in_tasks = [](const std::function<void(const Pass&)>& work) {
    const Identity op{[&](const Pass& pass) {
      rt::parallel_for(4, 1 << 20, [&](Index /*task*/) { work(pass); });
    }};
    rt::apply_op(op, rt::ones<double>({}).requires_grad_()).backward();
  };
  const Contains allocation("parallel_for: a task must not allocate");
  const Contains gradient("take the pointers before the loop");
  for (const int count : {1, 3}) {
    const ScopedThreads threads(count);
    CHECK_THROWS_WITH_AS(in_tasks([](const Pass&) { const rt::Scratch<float> memory(1); }),
                         allocation, rt::Error);
    CHECK_THROWS_WITH_AS(in_tasks([](const Pass&) { rt::ones<double>({}); }), allocation,
                         rt::Error);
    CHECK_THROWS_WITH_AS(in_tasks([](const Pass& pass) { pass.input_grad(0); }), gradient,
                         rt::Error);
    CHECK_THROWS_WITH_AS(in_tasks([](const Pass& pass) { pass.input_grad_accumulator(0); }),
                         gradient, rt::Error);
    CHECK_THROWS_WITH_AS(in_tasks([](const Pass& pass) { pass.output_grad_data(); }), gradient,
                         rt::Error);
    CHECK_THROWS_WITH_AS(in_tasks([](const Pass&) { throw std::out_of_range("mine"); }), "mine",
                         std::out_of_range);
    CHECK(rt::ones<double>({}).item() == 1);  // the thread has left its task
  }
}

TEST_CASE("a task keeps its scratch to itself, also across a nested loop") {
  for (const int count : {1, 2, 5}) {
    const ScopedThreads threads(count);
    for (const Index tasks : {0, 1, 3, 200}) {
      for (const Index work : {1, 1 << 20}) {
        std::atomic<Index> intact = 0;
        rt::parallel_for_with_scratch<Index>(
            tasks, work, 1001, [&](Index task, std::span<Index> own) {
              rt::parallel_for(std::ssize(own), 1 << 20, [=](Index i) { own[i] = task; });
              const bool aligned = reinterpret_cast<std::uintptr_t>(own.data()) % 64 == 0;
              if (aligned && std::ranges::count(own, task) == 1001) ++intact;
            });
        CHECK(intact == tasks);
      }
    }
  }
}

TEST_CASE("a nested loop with scratch is told to share the outer loop's") {
  const auto nested = [](Index /*task*/) {
    rt::parallel_for_with_scratch<float>(1, 1, 1, [](Index /*task*/, std::span<float> /*own*/) {});
  };
  CHECK_THROWS_WITH(rt::parallel_for(1, 1, nested), Contains("enough scratch for both"));
}

TEST_CASE("scratch counts against a budget, and an impossible size is refused") {
  const rt::testing::ActivationMeter meter;
  {
    const rt::Scratch<float> memory(1024);
    CHECK(meter.bytes() == 4096);
  }
  CHECK_THROWS_WITH_AS(rt::Scratch<float>(-1), Contains("cannot hold -1 elements"), rt::Error);
  CHECK_THROWS_AS(rt::Scratch<double>(Index{1} << 61), rt::Error);
  const rt::MemoryBudget budget(rt::memory_stats().activation_bytes + 4096);
  CHECK_THROWS_WITH_AS(rt::Scratch<float>(2048), Contains("MemoryBudget"), rt::Error);
}

}  // namespace user_kernel_test
