#include <doctest/doctest.h>

#include <thread>
#include <vector>

#include <retape/retape.hpp>

#include "support/bits.hpp"
#include "support/floats.hpp"

namespace rt = retape;
using doctest::Contains;
using rt::testing::ActivationMeter;
using rt::testing::Floats;
using rt::testing::leaf;
using rt::testing::vector_of;
using Tensor = rt::Tensor<float>;

TEST_CASE("a tape of a million entries runs and is freed without recursion") {
  constexpr int entries = 1'000'000;
  const Tensor x = leaf({1});
  const auto count_up = [&] {
    Tensor y = x;
    for (int i = 1; i < entries; ++i) y += 1;
    return y * y;
  };
  const ActivationMeter meter;

  SUBCASE("without backward") { CHECK(count_up().item() == 1e12F); }
  SUBCASE("with backward") {
    count_up().backward();
    CHECK(x.grad().item() == 2 * entries);
  }
  SUBCASE("replayed as one segment") {
    rt::checkpoint(count_up).backward();
    CHECK(x.grad().item() == 2 * entries);
    CHECK(meter.peak() < 100 * sizeof(float));
  }
  CHECK(meter.bytes() == 0);
}

TEST_CASE("bytes live only while a handle or a save for backward holds them") {
  constexpr std::size_t value_bytes = 100 * sizeof(float);
  const Tensor x = rt::ones<float>({100}).requires_grad_();
  const ActivationMeter meter;

  Tensor y = x + x;
  y += x;
  CHECK(meter.bytes() == value_bytes);  // a sum saves nothing
  y *= x;
  CHECK(meter.bytes() == 2 * value_bytes);

  SUBCASE("a dropped result frees its part, and no other") {
    Tensor branch = y * y;
    branch *= branch;
    CHECK(meter.bytes() == 4 * value_bytes);
    branch = {};
    CHECK(meter.bytes() == 2 * value_bytes);
  }
  SUBCASE("backward frees what was saved") {
    rt::sum(y).backward();
    CHECK(meter.bytes() == value_bytes);
  }
  y = {};
  CHECK(meter.bytes() == 0);
}

TEST_CASE("a second backward needs retain_graph, and adds to the gradient") {
  const Tensor x = leaf({3});
  const Tensor y = x * x;
  y.backward({.retain_graph = true});
  const Tensor first = x.grad();
  y.backward();
  CHECK(x.grad().item() == 12);
  CHECK(first.item() == 6);

  const Tensor other = leaf({1});
  CHECK_THROWS_WITH_AS((y * other).backward(), Contains("already went through op 'mul'"),
                       rt::Error);
  CHECK(x.grad().item() == 12);
  CHECK_FALSE(other.has_grad());
}

TEST_CASE("backward starts from a seed, and leaves the seed as it was") {
  const Tensor x = leaf({1, 2});
  const Tensor seed = vector_of({10, 100});
  (x + x).backward(seed);
  x.backward(seed);
  x.slice(0, 1).backward(seed.slice(0, 0, 1));
  CHECK(x.grad().to_vector() == Floats{30, 310});
  CHECK(seed.to_vector() == Floats{10, 100});

  CHECK_THROWS_WITH_AS((x + x).backward(), Contains("[2] needs a seed"), rt::Error);
  CHECK_THROWS_WITH_AS((x + x).backward(vector_of({1})), Contains("seed has shape [1]"), rt::Error);
}

TEST_CASE("backward from a tensor that is not on the tape throws") {
  CHECK_THROWS_WITH_AS(vector_of({1}).backward(), Contains("not on the tape"), rt::Error);
  CHECK_THROWS_WITH_AS(leaf({1}).detach().backward(), Contains("not on the tape"), rt::Error);
}

TEST_CASE("an intermediate result has a gradient only after retain_grad") {
  const Tensor x = leaf({2});
  const Tensor kept = x * x;
  const Tensor passed = kept + kept;
  kept.retain_grad();
  (passed * x).backward();
  CHECK(kept.grad().item() == 4);
  CHECK(x.grad().item() == 24);
  CHECK_FALSE(passed.has_grad());
  CHECK_THROWS_WITH_AS(passed.grad(), Contains("retain_grad"), rt::Error);
}

TEST_CASE("grad returns gradients by leaves, results and views, and stores none") {
  const Tensor x = leaf({1, 2, 3});
  const Tensor y = x * x;
  const Tensor tail = y.slice(0, 1);
  y.retain_grad();
  const Tensor loss = rt::sum(tail * tail) + rt::sum(y);

  const auto gradients = rt::grad(loss, {x, y, tail, loss, x});
  CHECK(gradients[0].to_vector() == Floats{2, 36, 114});
  CHECK(gradients[1].to_vector() == Floats{1, 9, 19});
  CHECK(gradients[2].to_vector() == Floats{8, 18});
  CHECK(gradients[3].item() == 1);
  CHECK(gradients[4].to_vector() == gradients[0].to_vector());
  CHECK_FALSE(x.has_grad());
  CHECK_FALSE(y.has_grad());
}

TEST_CASE("grad leaves the tape behind its inputs usable") {
  const Tensor x = leaf({3});
  const Tensor y = x * x;
  y.backward(rt::grad(y * y, {y})[0]);
  CHECK(x.grad().item() == 108);
}

TEST_CASE("grad refuses an input that the loss does not use, unless that is allowed") {
  const Tensor x = leaf({3});
  const Tensor unused = leaf({1});
  CHECK_THROWS_WITH_AS(rt::grad(x * x, {x, unused}), Contains("depend on input 1"), rt::Error);
  CHECK_THROWS_WITH_AS(rt::grad(x * x, {x.detach()}), Contains("input 0 is not on"), rt::Error);

  const auto gradients = rt::grad(x * x, {x, unused}, {.allow_unused = true});
  CHECK(gradients[0].item() == 6);
  CHECK_FALSE(gradients[1].defined());
}

TEST_CASE("no gradient is distinct from a zero gradient") {
  const Tensor zeroed = leaf({1});
  const Tensor detached = leaf({0});
  const Tensor aside = leaf({1});
  const Tensor other_branch = aside * zeroed;
  (zeroed * detached.detach()).backward();
  CHECK(zeroed.grad().item() == 0);
  CHECK_FALSE(detached.has_grad());
  CHECK_FALSE(aside.has_grad());

  zeroed.zero_grad();
  CHECK_FALSE(zeroed.has_grad());
}

TEST_CASE("NoGrad nests, and holds for its own thread alone") {
  const Tensor x = leaf({3});
  Tensor from_thread;
  {
    const rt::NoGrad outer;
    {
      const rt::NoGrad inner;
    }
    CHECK_FALSE((x * x).requires_grad());
    CHECK_FALSE(x.unsqueeze(0).requires_grad());
    std::thread([&] { from_thread = x * x; }).join();
  }
  CHECK(rt::is_grad_enabled());
  from_thread.backward();
  CHECK(x.grad().item() == 6);
}
