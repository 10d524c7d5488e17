#include <doctest/doctest.h>

#include <cstddef>
#include <functional>
#include <limits>
#include <vector>

#include <retape/retape.hpp>

#include "support/bits.hpp"

namespace gradient_hook_test {

namespace rt = retape;
using doctest::Contains;
using rt::testing::bits;
using Value = rt::Tensor<float>;
using Floats = std::vector<float>;

Value pair_of(float a, float b) { return rt::tensor<float>({2}, Floats{a, b}); }

/// Registers a hook that appends each gradient to `seen`.
rt::RemovableHandle watch(const auto& tensor, std::vector<Floats>& seen) {
  return tensor.register_hook(
      [&seen](const Value& gradient) { seen.push_back(gradient.to_vector()); });
}

TEST_CASE("a leaf's hooks get each pass's whole gradient, in order, before it accumulates") {
  const rt::Parameter<float> w(pair_of(1, 2));
  std::vector<Floats> seen;
  watch(w, seen);
  const rt::RemovableHandle doubling = w.register_hook([](const Value& g) { return g * 2; });
  w.register_hook([](const Value& g) { return g + 1; });

  // The gradient of the sum is 2w + 3.
  for (int pass = 0; pass < 2; ++pass) (rt::sum(w * w) + rt::sum(w * 3)).backward();
  CHECK(seen == std::vector<Floats>{{5, 7}, {5, 7}});
  CHECK(w.grad().to_vector() == Floats{22, 30});

  CHECK(rt::grad(rt::sum(w * w), {w})[0].to_vector() == Floats{5, 9});
  CHECK(w.grad().to_vector() == Floats{22, 30});

  doubling.remove();
  doubling.remove();
  rt::RemovableHandle().remove();
  w.zero_grad();
  w.backward(pair_of(4, 6));
  CHECK(w.grad().to_vector() == Floats{5, 7});
}

TEST_CASE("a hook on a result or a view changes what flows on, and what is retained") {
  const Value x = pair_of(1, 2).requires_grad_();
  const Value y = x * 3;
  const Value first = y[0];
  std::vector<Floats> at_x;
  watch(x, at_x);
  y.retain_grad();
  y.register_hook([](const Value& g) { return g * 10; });
  first.register_hook([](const Value& g) { return -g; });
  const Value loss = rt::sum(y * y) + first;

  CHECK(rt::grad(loss, {y}, {.retain_graph = true})[0].to_vector() == Floats{50, 120});
  CHECK(at_x.empty());
  loss.backward();
  CHECK(y.grad().to_vector() == Floats{50, 120});
  CHECK(at_x == std::vector<Floats>{{150, 360}});
}

TEST_CASE("a 16-bit tensor's hook works in fp32") {
  const rt::Parameter<rt::bf16> w(rt::ones<rt::bf16>({2}));
  const rt::Tensor<rt::bf16> y = w * 2;
  y.register_hook([](const Value& g) { return g + 1.001F; });  // bf16 rounds it to g + 1
  w.register_hook([](const Value& g) { return g + 0.001F; });
  y.backward(rt::ones<rt::bf16>({2}));
  CHECK(w.grad().to_vector() == Floats(2, 4 + 0.001F));
}

TEST_CASE("a hook may remove itself, and its handle may outlive its tensor") {
  rt::RemovableHandle handle;
  int calls = 0;
  {
    const Value x = pair_of(1, 2).requires_grad_();
    handle = x.register_hook([&](const Value&) {
      handle.remove();
      ++calls;
    });
    for (int pass = 0; pass < 2; ++pass) rt::sum(x).backward();
    CHECK(x.grad().to_vector() == Floats{2, 2});
  }
  handle.remove();
  CHECK(calls == 1);
}

TEST_CASE("bad hooks are refused") {
  rt::Parameter<float> w(pair_of(1, 2));
  rt::optim::SGD optimizer({w}, {.lr = 1});
  const Value loss = rt::sum(w * w);
  std::vector<Floats> seen;

  SUBCASE("on a tensor that gets no gradient") {
    CHECK_THROWS_WITH(watch(w.detach(), seen), Contains("frozen or not on the tape"));
    CHECK_THROWS_WITH(watch(w.requires_grad_(false), seen), Contains("frozen or not on the tape"));
  }
  SUBCASE("another shape") {
    w.register_hook([](const Value& g) { return g[0]; });
    CHECK_THROWS_WITH(loss.backward(), Contains("of shape [2] and returned one of []"));
    w.set_grad(pair_of(1, 1));
    CHECK_THROWS_WITH(optimizer.step(), Contains("is incomplete"));
  }
  SUBCASE("a backward pass inside") {
    loss.register_hook([&](const Value&) { loss.backward(); });
    CHECK_THROWS_WITH(loss.backward(), Contains("cannot start another backward pass"));
  }
  SUBCASE("a NaN under DetectAnomaly") {
    w.register_hook([](const Value& g) { return g * std::numeric_limits<float>::quiet_NaN(); });
    const rt::DetectAnomaly detect;
    CHECK_THROWS_WITH(loss.backward(), Contains("returned a NaN"));
  }
}

TEST_CASE("a hook cannot use or change the gradients that are being summed") {
  rt::Parameter<float> w(pair_of(1, 2));
  rt::optim::SGD optimizer({w}, {.lr = 1});
  const std::vector<std::function<void()>> calls{
      [&] { optimizer.step(); },        [&] { optimizer.zero_grad(); },
      [&] { w.zero_grad(); },           [&] { w.set_grad(pair_of(1, 1)); },
      [&] { w.requires_grad_(false); }, [&] { rt::optim::clip_grad_norm({w}, 1); }};
  for (const std::function<void()>& call : calls) {
    const rt::RemovableHandle handle = w.register_hook([&](const Value&) { call(); });
    CHECK_THROWS_WITH(rt::sum(w * w).backward(), Contains("a gradient hook cannot call this"));
    handle.remove();
    optimizer.zero_grad();
    CHECK(w.to_vector() == Floats{1, 2});
    CHECK(w.requires_grad());
  }
}

TEST_CASE("a pass goes on with a parameter's old value after a hook has updated it") {
  for (const bool checkpointed : {false, true}) {
    rt::Parameter<float> w(pair_of(1, 2));
    const Value x = pair_of(3, 4).requires_grad_();
    const Value y =
        rt::checkpoint([&] { return Value(Value(x * w) * x); }, {.enabled = checkpointed});
    y.register_hook([&](const Value& g) { w.add_(g); });
    rt::sum(y).backward();
    CHECK(x.grad().to_vector() == Floats{6, 16});
    CHECK(w.to_vector() == Floats{2, 3});
  }
}

TEST_CASE("a budget makes room for what a hook allocates, or refuses and changes no gradient") {
  constexpr rt::Index side = 32;
  constexpr std::size_t unit = side * side * sizeof(float);
  const rt::Parameter<float> w(rt::randn<float>({side, side}) / side);
  int calls = 0;
  const auto step = [&](rt::Index units) {
    Value x = w;
    for (int layer = 0; layer < 12; ++layer) x = rt::softmax(rt::matmul(x, w), 1);
    x.register_hook([&calls, units](const Value&) {
      ++calls;
      const Value scratch = rt::zeros<float>({units, side, side});
    });
    x = rt::sum(x * w);
    x.backward();
  };
  step(8);
  const rt::testing::Bits plain = bits(w.grad());

  const rt::testing::ActivationMeter meter;
  const std::size_t room = 14 * unit;
  const rt::MemoryBudget budget(rt::memory_stats().activation_bytes + room);
  SUBCASE("it fits") {
    for (int pass = 0; pass < 2; ++pass) {
      w.zero_grad();
      step(8);
      CHECK(bits(w.grad()) == plain);
      CHECK(budget.report().cost(rt::MemoryReport::Pass::recompute) > 0);
    }
    CHECK(calls == 3);
    CHECK(budget.report().planned_backward_bytes == budget.report().backward_bytes);
  }
  SUBCASE("it does not") {
    CHECK_THROWS_WITH(step(20), Contains("with a gradient hook, needs"));
    CHECK(bits(w.grad()) == plain);
  }
  CHECK(meter.peak() <= room);
}

TEST_CASE("set_grad copies a gradient that backward adds to and optimizers take") {
  const rt::Parameter<float> w(pair_of(1, 2));
  rt::optim::SGD optimizer({w}, {.lr = 1});
  const Value given = pair_of(3, 4);
  w.set_grad(given);
  const Value before = w.grad();
  w.set_grad(given[0].expand({2}));
  rt::sum(w).backward();
  optimizer.step();
  CHECK(w.to_vector() == Floats{-3, -2});
  CHECK(given.to_vector() == Floats{3, 4});
  CHECK(before.to_vector() == Floats{3, 4});
}

TEST_CASE("set_grad keeps all of fp32 for a 16-bit parameter, and a GradScaler unscales it") {
  const rt::Parameter<rt::bf16> w(rt::zeros<rt::bf16>({2}));
  w.set_grad(rt::ones<rt::bf16>({2}));
  CHECK(w.grad().to_vector() == Floats{1, 1});
  w.set_grad(pair_of(1.001F, 8));

  rt::optim::SGD optimizer({w}, {.lr = 1});
  rt::optim::GradScaler scaler({.init_scale = 4});
  scaler.unscale_(optimizer);
  CHECK(w.grad().to_vector() == Floats{1.001F / 4, 2});
}

TEST_CASE("set_grad refuses what could have no such gradient, and changes nothing") {
  rt::Parameter<float> w(pair_of(1, 2));
  const Value read = w;
  const Value gradient = pair_of(3, 4);
  w.set_grad(gradient);
  CHECK_THROWS_WITH(w.set_grad(gradient[0]), Contains("must have shape [2], not []"));
  CHECK_THROWS_WITH(w.set_grad(Value()), Contains("undefined"));
  CHECK_THROWS_WITH((w * 2).set_grad(gradient), Contains("the result of an op or a view"));
  CHECK(w.grad().to_vector() == Floats{3, 4});

  w.requires_grad_(false);
  CHECK_THROWS_WITH(w.set_grad(gradient), Contains("frozen"));
  CHECK_THROWS_WITH(read.set_grad(gradient), Contains("frozen"));
  CHECK_FALSE(w.has_grad());
}

}  // namespace gradient_hook_test
