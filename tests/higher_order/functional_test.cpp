// jvp, vjp, hvp, jacobian, hessian, HessianProduct and functional_call.
#include <map>
#include <string>

#include "higher_order/derivatives.hpp"

namespace higher_order_tests {

TEST_CASE("jacobian, vjp and jvp agree with a formula") {
  const Tensor matrix = rt::randn<double>({2, 3});
  const Tensor x = rt::randn<double>({3});
  const auto function = [&](const Tensor& in) { return rt::matmul(matrix, rt::sin(in)); };
  const Tensor exact = matrix * rt::cos(x);
  const Tensor u = rt::randn<double>({2});
  const Tensor v = rt::randn<double>({3});

  const rt::NoGrad no_grad;
  CHECK(distance(rt::jacobian(function, x), exact) < 1e-15);
  const auto [output, pulled] = rt::vjp(function, x, u);
  CHECK(bits(output) == bits(function(x)));
  CHECK_FALSE(output.requires_grad());
  CHECK(distance(pulled, rt::matmul(u, exact)) < 1e-14);
  CHECK(distance(rt::jvp(function, x, v).product, rt::matmul(exact, v)) < 1e-14);
  CHECK_THROWS_WITH(rt::jvp(function, x, u), Contains("jvp: vector 0 has shape [2]"));
  CHECK_THROWS_WITH(rt::vjp(function, x, v), Contains("vjp: the vector has shape [3]"));
  CHECK_THROWS_WITH(rt::hvp(function, x, v), Contains("must return a single element"));
}

TEST_CASE("hessian and hvp take several inputs, each on its own even if they are one tensor") {
  const auto function = [](const Tensors& x) { return rt::sum(x[0] * x[0] * x[1]); };
  const Tensor x = leaf({2, 3});
  const Tensors inputs{x, x, leaf({7})};
  const std::vector<Tensors> blocks = rt::hessian(function, inputs);
  CHECK(blocks[0][0].to_vector() == Values{4, 0, 0, 6});
  CHECK(blocks[0][1].to_vector() == Values{4, 0, 0, 6});
  CHECK(blocks[1][1].to_vector() == Values{0, 0, 0, 0});
  CHECK(blocks[1][2].shape() == rt::Shape{2, 1});

  const Tensors products =
      rt::hvp(function, inputs, {leaf({1, 0}), leaf({1, 1}), leaf({1})}).product;
  CHECK(products[0].to_vector() == Values{8, 6});
  CHECK(products[1].to_vector() == Values{4, 0});
  CHECK(products[2].to_vector() == Values{0});
  CHECK_FALSE(x.has_grad());
  CHECK_THROWS_WITH(rt::hessian(function, inputs, {.strict = true}),
                    Contains("does not depend on input 2"));
  CHECK_THROWS_WITH(rt::hvp(function, inputs, {x}), Contains("3 inputs and 1 vectors"));
  CHECK(rt::hessian([](const Tensor& in) { return rt::sum(in); }, x).to_vector() == Values(4, 0));
}

TEST_CASE("jvp goes through attention, and agrees with finite differences") {
  const auto attend = [](const Tensor& x) {
    return rt::scaled_dot_product_attention(x, x, x, {.is_causal = true});
  };
  const Tensor x = rt::randn<double>({1, 2, 5, 3});
  const Tensor v = rt::randn<double>(x.shape());
  const Tensor difference = (attend(x + v * 1e-6) - attend(x - v * 1e-6)) / 2e-6;
  CHECK(distance(rt::jvp(attend, x, v).product, difference) < 1e-8);
}

TEST_CASE("with create_graph, the results can be differentiated by inputs and vectors") {
  const auto function = [](const Tensor& x) { return rt::softmax(x * x); };
  const auto scalar = [&](const Tensor& x) { return rt::sum(function(x) * x); };
  const rt::FunctionalOptions recorded{.create_graph = true};
  CHECK(rt::gradcheck(
      [&](const Tensors& x) {
        const auto [output, tangent] = rt::jvp(function, x[0], x[1], recorded);
        return rt::concat(Tensors{output, tangent, rt::vjp(function, x[0], x[1], recorded).product,
                                  rt::hvp(scalar, x[0], x[1], recorded).product,
                                  rt::jacobian(function, x[0], recorded).flatten(),
                                  rt::hessian(scalar, x[0], recorded).flatten()});
      },
      {leaf({0.3, -0.8, 1.1}), leaf({1, 2, -1})}));
}

TEST_CASE("a HessianProduct records once, and multiplies many times") {
  Mlp model;
  model.up.bias.requires_grad_(false);
  const rt::ParameterList parameters = rt::nn::parameters(model);
  const Tensor x = rt::randn<double>({4, 3});
  const auto loss = [&] { return rt::sum(rt::checkpoint([&] { return rt::square(model(x)); })); };
  const rt::HessianProduct product(loss(), parameters);
  CHECK(distance(product.gradients()[0], rt::grad(loss(), {model.up.weight})[0]) < 1e-14);

  for (int round = 0; round < 3; ++round) {
    Tensors vector;
    for (const rt::AnyParameter& parameter : parameters)
      vector.push_back(rt::randn<double>(parameter.shape()));
    vector[1] = rt::zeros_like(vector[1]);
    const auto gradients_at = [&](double step) {
      Tensors moved = values_of(parameters);
      for (std::size_t k = 0; k < moved.size(); ++k)
        moved[k] = (moved[k].detach() + vector[k] * step).requires_grad_();
      const rt::nn::Substitution substitution(parameters, moved);
      return rt::grad(loss(), moved);
    };
    const Tensors above = gradients_at(1e-6);
    const Tensors below = gradients_at(-1e-6);
    const Tensors once = rt::hvp(loss(), parameters, vector);
    const Tensors again = product(vector);
    for (const std::size_t k : {0U, 2U, 3U}) {
      CHECK(distance(again[k], (above[k] - below[k]) / 2e-6) < 1e-7);
      CHECK(bits(again[k]) == bits(once[k]));
    }
    CHECK(again[1].to_vector() == Values(5, 0));
  }
  CHECK_FALSE(model.up.weight.has_grad());
}

TEST_CASE("an inner step through functional_call has the right gradient") {
  Mlp model;
  const Tensor x = rt::randn<double>({4, 3});
  const auto adapted_loss = [&](const Tensors& start) {
    const auto loss = [&](const Tensors& weights) {
      return rt::sum(rt::square(
          rt::checkpoint([&] { return rt::nn::functional_call(model, weights, x); }) - 1));
    };
    const Tensors slopes =
        rt::vjp(loss, start, rt::ones<double>({}), {.create_graph = true}).product;
    Tensors fast;
    for (std::size_t k = 0; k < start.size(); ++k) fast.emplace_back(start[k] - slopes[k] * 0.1);
    return loss(fast);
  };
  const rt::ParameterList parameters = rt::nn::parameters(model);
  const auto before = bits(model(x));
  CHECK(rt::gradcheck(adapted_loss, values_of(parameters), {.atol = 1e-7, .rtol = 1e-7}));
  CHECK_FALSE(model.up.weight.has_grad());
  adapted_loss(values_of(parameters)).backward();
  CHECK(std::ranges::all_of(parameters, &rt::AnyParameter::has_grad));
  CHECK(bits(model(x)) == before);
}

TEST_CASE("functional_call takes names, follows ties, nests, and refuses what does not fit") {
  using Named = std::map<std::string, Tensor>;
  Mlp model;
  model.down = rt::nn::Linear<double>(5, 5);
  model.down.bias.tie(model.up.bias);
  const Tensor x = rt::randn<double>({3});
  const Tensor bias = rt::randn<double>({5});
  const Tensor expected =
      rt::linear(rt::tanh(rt::linear(x, model.up.weight, bias)), model.down.weight, bias);
  CHECK(bits(rt::nn::functional_call(model, Named{{"down.bias", bias}}, x)) == bits(expected));
  {
    const rt::nn::Substitution outer(rt::nn::parameters(model), Named{{"up.bias", bias}});
    CHECK(bits(rt::nn::functional_call(model, Named{{"down.weight", rt::zeros<double>({5, 5})}},
                                       x)) == bits(bias));
    CHECK(bits(model(x)) == bits(expected));
  }
  const auto own = bits(model(x));
  CHECK_THROWS_WITH(
      rt::nn::functional_call(model, Named{{"up.bias", bias}, {"down.bias", bias}}, x),
      Contains("is tied"));
  CHECK_THROWS_WITH(rt::nn::functional_call(model, Named{{"bias", bias}}, x),
                    Contains("no parameter 'bias'"));
  CHECK_THROWS_WITH(rt::nn::functional_call(model, Named{{"up.bias", x}}, x),
                    Contains("of shape [3]"));
  CHECK_THROWS_WITH(rt::nn::functional_call(model, Tensors{bias}, x),
                    Contains("3 parameters and 1 tensors"));
  CHECK_THROWS_WITH(rt::nn::functional_call(model, Named{{"up.bias", bias}}, bias),
                    Contains("linear"));
  CHECK(bits(model(x)) == own);
}

}  // namespace higher_order_tests
