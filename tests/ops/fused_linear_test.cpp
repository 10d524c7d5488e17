// Fused linear layers against their composed forms, at sizes that cross the products' blocks.
#include <doctest/doctest.h>

#include <cmath>
#include <cstddef>
#include <optional>
#include <vector>

#include <retape/retape.hpp>

#include "ops/twin.hpp"
#include "support/bits.hpp"

namespace op_tests {
namespace {

using rt::nn::Activation;

template <class T>
void check_fused_linear(rt::Index rows, rt::Index in, rt::Index out,
                        std::optional<Activation> activation, double p) {
  INFO("activation ", activation ? static_cast<int>(*activation) : -1, ", dropout ", p);
  check_twins<T>(
      {{rows, in}, {out, in}, {out}, {rows, out}},
      [&](const Tensors<T>& x) {
        return rt::fused_linear(x[0], x[1], x[2], {activation, p, x[3]});
      },
      [&](const Tensors<double>& x) {
        const auto input = activation ? rt::nn::activate(x[0], *activation) : x[0];
        return (x[3] + rt::dropout(rt::linear(input, x[1], x[2]), p)).eval();
      });
}

TEST_CASE_TEMPLATE("a fused linear layer equals its twin", T, float, double, rt::bf16, rt::fp16) {
  for (const Activation activation : {Activation::gelu, Activation::gelu_tanh, Activation::relu,
                                      Activation::silu, Activation::quick_gelu}) {
    check_fused_linear<T>(37, 50, 83, activation, 0.3);
  }
  check_fused_linear<T>(70, 1100, 261, Activation::gelu, 0.1);  // several slices of depth
  check_fused_linear<T>(9, 400, 1030, Activation::gelu, 0);     // several blocks of columns
  check_fused_linear<T>(1100, 530, 7, Activation::gelu, 0.1);   // the depth is cut into pieces
  check_fused_linear<T>(2, 35, 1030, Activation::relu, 0.5);    // few rows
  check_fused_linear<T>(53, 17, 130, std::nullopt, 0.2);
}

TEST_CASE_TEMPLATE("one product gives the queries, keys and values", T, float, rt::bf16) {
  for (const auto& [rows, in] : {std::pair{3, 20}, {50, 1100}}) {
    check_twins<T>(
        {{rows, in}, {70, in}, {70}, {300, in}, {33, in}, {33}},
        [](const Tensors<T>& x) {
          const auto [q, k, v] = rt::apply_op(rt::detail::ProjectionsOp<T, rt::Cpu>{}, x[0], x[1],
                                              x[2], x[3], rt::Tensor<T>(), x[4], x[5]);
          return rt::concat({q, k, v}, 1);
        },
        [](const Tensors<double>& x) {
          return rt::concat(
              {rt::linear(x[0], x[1], x[2]), rt::linear(x[0], x[3]), rt::linear(x[0], x[4], x[5])},
              1);
        });
  }
}

TEST_CASE("the fused GELU and its derivative are exact to float's last digits, and keep NaN") {
  std::vector<double> points{0, 1e-30, -1e-30, 1e30, -1e30};
  for (int k = -4000; k <= 4000; ++k) points.push_back(k / 397.0);
  const auto through_layer = [](const rt::Tensor<float>& x) {
    return rt::fused_linear(x, rt::ones<float>({1, 1}), {}, {Activation::gelu});
  };
  const auto x = rt::tensor<float>({points.size(), 1}, points).requires_grad_();
  const rt::Tensor<float> y = through_layer(x);
  rt::sum(y).backward();
  const auto exact = rt::cast<double>(x).detach().requires_grad_();
  const rt::Tensor<double> expected = rt::gelu(exact);
  rt::sum(expected).backward();
  CHECK(rt::all(rt::abs(rt::cast<double>(y) - expected) <= 2e-7 * rt::abs(exact)).item());
  CHECK(rt::all(rt::abs(rt::cast<double>(x.grad()) - exact.grad()) <= 3e-7).item());

  const auto nan = rt::full<float>({1, 1}, std::nan("")).requires_grad_();
  const rt::Tensor<float> result = through_layer(nan);
  rt::sum(result).backward();
  CHECK(std::isnan(result.item()));
  CHECK(std::isnan(nan.grad().item()));
}

TEST_CASE("a feed-forward network saves its hidden values once, and keep_products keeps them") {
  const rt::nn::FeedForward<float> mlp(16, 256);
  const auto x = rt::randn<float>({64, 16});
  constexpr std::size_t result = 64UL * 16 * sizeof(float);
  constexpr std::size_t hidden = 64UL * 256 * sizeof(float);
  const auto saved = [&](const rt::CheckpointOptions& options) {
    const rt::testing::ActivationMeter meter;
    const rt::Tensor<float> y = rt::checkpoint([&] { return mlp(x); }, options);
    return meter.bytes();
  };
  CHECK(saved({.enabled = false}) == result + hidden);
  CHECK(saved({}) == result);
  CHECK(saved({.keep = rt::keep_products()}) == result + hidden);
}

TEST_CASE_TEMPLATE("a 16-bit layer needs no fp32 copy of its operands or its result", T, rt::bf16,
                   rt::fp16) {
  const auto peak_of = []<class U>(U /*type*/, rt::Index rows) {
    const auto x = rt::ones<U>({rows, 1100});
    const auto weight = rt::ones<U>({512, 1100});
    const rt::testing::ActivationMeter meter;
    const rt::Tensor<U> y = rt::linear(x, weight);
    return meter.peak();
  };
  for (const rt::Index rows : {1, 40, 2100}) {
    CAPTURE(rows);
    CHECK(2 * peak_of(T{}, rows) == peak_of(float{}, rows));
  }
}

TEST_CASE("a residual of another shape is refused, with an adapter too") {
  rt::nn::Linear<float> layer(3, 4);
  const auto x = rt::ones<float>({2, 3});
  const rt::FusedLinearOptions<float> options{.residual = rt::ones<float>({4})};
  constexpr auto message =
      "linear: the residual has shape [4] and the result [2, 4]; they must be equal";
  CHECK_THROWS_WITH(layer.fused(x, options), message);
  rt::nn::add_lora(layer, {.rank = 2, .targets = {"*"}});
  CHECK_THROWS_WITH(layer.fused(x, options), message);
}

}  // namespace
}  // namespace op_tests
