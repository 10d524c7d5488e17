#include <doctest/doctest.h>

#include <limits>
#include <thread>

#include <retape/retape.hpp>

namespace rt = retape;
using Tensor = rt::Tensor<float>;

namespace {

constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

struct Root {
  rt::Parameter<float> gain = rt::ones<float>({1});

  void visit(auto& member) { member("gain", gain); }
  Tensor operator()(const Tensor& x) const { return rt::sqrt(x * gain); }
};

struct Model {
  Root first;
  Root second;

  Model() { rt::nn::parameters(*this); }
  void visit(auto& member) {
    member("first", first);
    member("second", second);
  }
};

Tensor number(float value) { return rt::full<float>({1}, value); }

}  // namespace

TEST_CASE("DetectAnomaly names the op and the module that made a NaN in forward") {
  const Model model;
  const rt::DetectAnomaly detect;
  const Tensor hidden = model.first(number(4));
  CHECK_THROWS_WITH_AS(
      model.second(-hidden),
      "DetectAnomaly: op 'mul+sqrt' in module 'second' made a NaN in the forward pass", rt::Error);
  CHECK_THROWS_WITH_AS(
      model.first(number(not_a_number)),
      "DetectAnomaly: op 'mul+sqrt' in module 'first' was given a NaN in the forward pass",
      rt::Error);
}

TEST_CASE("DetectAnomaly names the op and the module that made a NaN in backward") {
  const Model model;
  const rt::DetectAnomaly detect;
  // The root's derivative at 0 is infinite, and the gain's gradient is that times 0.
  const auto forward = [&] { return model.second(model.first(number(0)) + 1); };
  Tensor loss;
  SUBCASE("plain") { loss = forward(); }
  SUBCASE("checkpointed") { loss = rt::checkpoint(forward); }
  CHECK_THROWS_WITH_AS(
      loss.backward(),
      "DetectAnomaly: op 'mul+sqrt' in module 'first' made a NaN in the backward pass", rt::Error);
}

TEST_CASE("DetectAnomaly does not blame an op for a NaN that a gradient held already") {
  const Model model;
  model.first.gain.backward(number(not_a_number));
  const rt::DetectAnomaly detect;
  CHECK_THROWS_WITH_AS(model.first(number(4)).backward(), doctest::Contains("was given a NaN"),
                       rt::Error);
}

TEST_CASE("an expression is blamed on its own module, wherever it is evaluated") {
  const Model model;
  const rt::DetectAnomaly detect;
  const auto pending = rt::sqrt(number(-1) * model.first.gain);
  model.second(number(4));
  CHECK_THROWS_WITH_AS(pending.eval(), doctest::Contains("in module 'first'"), rt::Error);
}

TEST_CASE("DetectAnomaly holds for its scope and its thread, and lets infinities pass") {
  const Model model;
  {
    const rt::DetectAnomaly detect;
    const float infinity = std::numeric_limits<float>::infinity();
    CHECK(model.first(number(infinity)).item() == infinity);
    std::thread([&] { CHECK_NOTHROW(model.first(number(-1))); }).join();
    const rt::DetectAnomaly off(false);
    CHECK_NOTHROW(model.first(number(-1)));
  }
  CHECK_NOTHROW(model.first(number(-1)));
}
