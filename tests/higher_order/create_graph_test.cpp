// `create_graph` in `grad` and `backward`.
#include <optional>

#include "higher_order/derivatives.hpp"

namespace higher_order_tests {

TEST_CASE("derivatives go to any order") {
  const Tensor x = leaf({-0.7, 0.2, 1.3});
  Tensor y = rt::exp(x) * rt::sin(x);
  for (int order = 1; order <= 9; ++order) {
    CAPTURE(order);
    y = derivative(y, x);
    const Tensor exact =
        rt::exp(x) * rt::sin(x + order * std::atan(1.0)) * std::pow(2, order / 2.0);
    CHECK(distance(y, exact) < 1e-12);
  }
}

TEST_CASE("a formula with more values than the kernel has registers is right") {
  const auto function = [](const Tensor& a, const Tensor& b, bool fused) -> Tensor {
    if (fused) return rt::tanh(rt::sin(a * b) / (rt::exp(a) + b * b) * rt::atan(a - b));
    const Tensor top = rt::sin((a * b).eval());
    const Tensor bottom = rt::exp(a).eval() + (b * b).eval();
    return rt::tanh(((top / bottom).eval() * rt::atan((a - b).eval()).eval()).eval());
  };
  const Tensor a = rt::linspace<double>(-1, 1, 20'000).requires_grad_();
  const Tensor b = leaf({0.5});
  Tensors results{function(a, b, true), function(a, b, false)};
  for (Tensor& y : results) {
    for (int order = 0; order < 3; ++order) y = derivative(y, a);
  }
  CHECK(distance(results[0], results[1]) < 1e-11);
}

TEST_CASE("grad takes a seed, which may be on the tape, and parameters") {
  Mlp model;
  const rt::ParameterList parameters = rt::nn::parameters(model);
  const Tensor x = rt::randn<double>({4, 3}).requires_grad_();
  const Tensor seed = rt::randn<double>({4, 2}).requires_grad_();
  model(x).backward(seed);
  const Tensors gradients = rt::grad(model(x), parameters, seed);
  for (std::size_t k = 0; k < parameters.size(); ++k) {
    CHECK(bits(gradients[k]) == bits(parameters[k].as<double>().grad()));
    CHECK_FALSE(gradients[k].requires_grad());
  }
  CHECK(bits(rt::grad(model(x), {x}, seed)[0]) == bits(x.grad()));

  const Tensor of_bias = rt::grad(model(x), parameters, seed, {.create_graph = true}).back();
  CHECK(rt::grad(rt::sum(of_bias), {seed})[0].to_vector() == Values(8, 1));
  CHECK_THROWS_WITH(rt::grad(model(x), {x}, x), Contains("the seed has shape [4, 3]"));
  CHECK_THROWS_WITH(rt::grad(model(x), parameters), Contains("needs a seed"));
  CHECK_THROWS_WITH(rt::grad(rt::sum(model.up(x)), parameters),
                    Contains("parameter 'down.weight'"));
  CHECK_THROWS_WITH(rt::grad(rt::cast<float>(rt::sum(model(x))), parameters),
                    Contains("'up.weight' is double"));

  model.up.bias.requires_grad_(false);
  CHECK_THROWS_WITH(rt::grad(rt::sum(model(x)), parameters),
                    Contains("parameter 1 of the list is frozen"));
  const Tensors some = rt::grad(model(x), parameters, seed, {.allow_unused = true});
  CHECK_FALSE(some[1].defined());
  CHECK(bits(some[2]) == bits(gradients[2]));
}

TEST_CASE("a zero gradient stays distinct from none, and create_graph records under NoGrad") {
  const Tensor x = leaf({0.5, -2});
  const Tensor unused = leaf({1});
  const Tensor y = rt::sum(rt::floor(x));
  const Tensor cube = rt::sum(x * x * x);
  std::optional<rt::NoGrad> no_grad(std::in_place);
  const Tensors gradients = rt::grad(y, {x, unused}, {.create_graph = true, .allow_unused = true});
  const Tensor slope = rt::grad(cube, {x}, {.create_graph = true})[0];
  no_grad.reset();
  CHECK(gradients[0].to_vector() == Values{0, 0});
  CHECK_FALSE(gradients[1].defined());
  CHECK(derivative(slope, x).to_vector() == Values{3, -12});
  CHECK(rt::grad(rt::sum(derivative(rt::relu(x), x)), {x})[0].to_vector() == Values{0, 0});
}

TEST_CASE("a branch that is not taken gives no NaN at second order") {
  const auto second = [](const Values& at, const auto& function) {
    const Tensor x = leaf(at);
    return derivative(derivative(function(x), x), x).to_vector();
  };
  CHECK(second({-1, 4}, [](const Tensor& x) { return rt::sqrt(rt::relu(x)); }) ==
        Values{0, -1.0 / 32});
  CHECK(second({1000}, [](const Tensor& x) { return rt::elu(x); }) == Values{0});
  CHECK(second({-1000, 1000}, [](const Tensor& x) { return rt::softplus(x); }) == Values{0, 0});
  CHECK(second({-3, 0}, [](const Tensor& x) { return rt::pow(x, 2); }) == Values{2, 2});
  CHECK(second({0, 0}, [](const Tensor& x) { return rt::l2_norm(x); }) == Values{0, 0});
  CHECK(second({0, 0, 3}, [](const Tensor& x) { return rt::prod(x); }) == Values{3, 3, 0});
}

TEST_CASE("backward with create_graph leaves gradients that are on the tape, and adds them up") {
  const Tensor x = leaf({2});
  (x * x).backward();
  (x * x * x).backward({.create_graph = true});
  (x * x * x * x).backward({.create_graph = true});
  const Tensor gradient = x.grad();
  CHECK(gradient.item() == 4 + 12 + 32);
  CHECK(derivative(gradient, x).item() == 12 + 48);
  gradient.backward();
  CHECK(x.grad().item() == 48 + 60);
  CHECK(gradient.item() == 48);
  x.zero_grad();
  (x * x).backward();
  CHECK_FALSE(x.grad().requires_grad());
}

TEST_CASE("a recorded gradient does not keep its leaf alive") {
  const auto held = [] {
    const rt::MemoryStats memory = rt::memory_stats();
    return memory.activation_bytes + memory.gradient_bytes + memory.parameter_bytes;
  };
  const std::size_t before = held();
  Tensor later;
  {
    std::vector<Mlp> models(1);
    const Tensor x = rt::randn<double>({4, 3}).requires_grad_();
    later = rt::sum(models[0](x));
    later.backward({.create_graph = true});
    models.resize(20);  // moving a parameter does not end its gradient
    CHECK(models[0].up.weight.grad().requires_grad());
    CHECK(x.grad().requires_grad());
  }
  later.backward({.create_graph = true});
  later = Tensor();
  CHECK(held() == before);
}

TEST_CASE("what a recorded gradient cannot follow is refused") {
  const rt::Parameter<double> weight(rt::full<double>({}, 3));
  (weight * weight).backward({.create_graph = true});
  const Tensor early = weight.grad();
  rt::clip_grad_norm({weight}, 1);
  CHECK(weight.grad().item() == doctest::Approx(1));
  CHECK_THROWS_WITH(rt::grad(weight.grad(), {weight}), Contains("clipped or unscaled"));
  CHECK(rt::grad(early, {weight}, {.retain_graph = true})[0].item() == 2);
  rt::optim::SGD({weight}, {.lr = 0.1}).step();
  CHECK_THROWS_WITH(early.backward(), Contains("was updated after"));

  const Tensor x = leaf({1});
  const Tensor inner = x * x;
  inner.retain_grad();
  CHECK_THROWS_WITH((inner * x).backward({.create_graph = true}), Contains("retain_grad"));
  CHECK_FALSE(x.has_grad());

  rt::dist::DataParallel parallel(rt::dist::local_world(), {weight});
  weight.zero_grad();
  CHECK_THROWS_WITH(parallel.backward(weight * weight, {.create_graph = true}),
                    Contains("rt::grad"));
}

TEST_CASE("hooks see recorded gradients, and what they return is recorded") {
  const Tensor x = leaf({2});
  const Tensor inner = x * x;
  const rt::RemovableHandle squares = inner.register_hook([](const Tensor& g) { return g * g; });
  const rt::RemovableHandle halves = x.register_hook([](const Tensor& g) { return g / 2; });
  const Tensor gradient = derivative(inner * inner, x);  // (2 x^2)^2 * 2 x / 2
  squares.remove();
  halves.remove();
  CHECK(gradient.item() == 4 * 32);
  CHECK(derivative(gradient, x).item() == 20 * 16);
}

}  // namespace higher_order_tests
