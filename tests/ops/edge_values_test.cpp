// Kinks, ties, zeros, infinities and NaN: the points where finite differences cannot judge.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdint>
#include <limits>

#include <retape/retape.hpp>

#include "ops/outcome.hpp"

namespace op_tests {
namespace {

using Floats = rt::Tensor<float>;
using F = const Floats&;
constexpr double inf = std::numeric_limits<double>::infinity();
constexpr double nan = std::numeric_limits<double>::quiet_NaN();

Floats row(const Values& values) { return rt::tensor<float>({values.size()}, values); }

/// The gradient of the sum of `function(x)`.
template <class Function>
Values slope(const Function& function, const Values& at) {
  const Floats x = row(at).requires_grad_();
  const Floats y = function(x);
  rt::sum(y).backward();
  return values_of(x.grad());
}

TEST_CASE("kinks get PyTorch's subgradients") {
  CHECK(slope([](F x) { return rt::relu(x); }, {0}) == Values{0});
  CHECK(slope([](F x) { return rt::abs(x); }, {0}) == Values{0});
  CHECK(slope([](F x) { return rt::leaky_relu(x, 0.25); }, {0}) == Values{0.25});
  CHECK(slope([](F x) { return rt::clamp(x, -1, 1); }, {-2, -1, 1, 2}) == Values{0, 1, 1, 0});
  CHECK(slope([](F x) { return rt::l2_norm(x); }, {0, 0}) == Values{0, 0});
  CHECK(slope([](F x) { return rt::stddev(x); }, {3, 3}) == Values{0, 0});
  CHECK(slope([](F x) { return rt::normalize(x, 0, 0.5); }, {0, 0}) == Values{2, 2});
  CHECK(slope([](F x) { return rt::pow(x, 0); }, {0, -2}) == Values{0, 0});
  CHECK(slope([](F x) { return rt::pow(0, x); }, {0, 2}) == Values{0, 0});
  const auto l1 = [](F x) { return rt::smooth_l1_loss(x, row({0, 0}), {.beta = 0}); };
  CHECK(slope(l1, {0, -3}) == Values{0, -0.5});
}

TEST_CASE("ties share the gradient of amax and maximum, and the first takes that of max") {
  CHECK(slope([](F x) { return rt::amax(x); }, {3, 1, 3}) == Values{0.5, 0, 0.5});
  CHECK(slope([](F x) { return rt::maximum(x, 1); }, {0, 1, 2}) == Values{0, 0.5, 1});
  CHECK(slope([](F x) { return rt::minimum(1, x); }, {0, 1, 2}) == Values{1, 0.5, 0});
  CHECK(slope([](F x) { return rt::max(x, 0).values; }, {1, 3, 3}) == Values{0, 1, 0});
  CHECK(values_of(rt::argsort(row({2, 1, 2, 1}))) == Values{1, 3, 0, 2});
  CHECK(values_of(rt::topk(row({2, 1, 2, 1}), 3).indices) == Values{0, 2, 1});
}

TEST_CASE("the gradient of prod is exact with zeros among the factors") {
  const auto prod = [](F x) { return rt::prod(x); };
  CHECK(slope(prod, {2, 0, 3}) == Values{0, 6, 0});
  CHECK(slope(prod, {0, 5, 0}) == Values{0, 0, 0});
}

TEST_CASE("a value that is not selected gets no NaN from an infinite slope") {
  CHECK(slope([](F x) { return rt::sqrt(rt::relu(x)); }, {-1, 4}) == Values{0, 0.25});
  CHECK(slope([](F x) { return rt::log(rt::clamp_min(x, 0)); }, {-1, 4}) == Values{0, 0.25});
  CHECK(slope([](F x) { return rt::sqrt(rt::where(x > 0, x, 0)); }, {-1, 4}) == Values{0, 0.25});
}

TEST_CASE("NaN is never hidden") {
  const Floats x = row({1, nan, 2});
  const auto nans = [](F y) { return values_of(rt::isnan(y)); };
  for (F y : {rt::relu(x).eval(), rt::abs(x).eval(), rt::clamp(x, 0, 1).eval(),
              rt::maximum(x, 5).eval(), rt::minimum(0, x).eval(), rt::exp(x).eval(),
              rt::log(x).eval(), rt::log1p(x).eval(), rt::expm1(x).eval(), rt::tanh(x).eval(),
              rt::erf(x).eval(), rt::gelu(x).eval(), rt::softplus(x).eval()}) {
    CHECK(nans(y) == Values{0, 1, 0});
  }
  CHECK(nans(rt::softmax(x)) == Values{1, 1, 1});
  CHECK(nans(rt::amax(x)) == Values{1});
  CHECK(nans(rt::amin(x)) == Values{1});
  CHECK(nans(rt::logsumexp(x)) == Values{1});
  CHECK(nans(rt::cross_entropy(x, rt::zeros<rt::Index>({}))) == Values{1});
  CHECK(rt::argmax(x).item() == 1);
  CHECK(rt::argmin(x).item() == 1);
  CHECK(nans(rt::min(x, 0).values) == Values{1});
  CHECK(values_of(rt::argsort(x)) == Values{0, 2, 1});
}

TEST_CASE("activations and losses do not overflow on large arguments") {
  const Values far{-1e30, -200, 200, 1e30};
  const Values positive_part = values_of(rt::relu(row(far)));
  const auto check_ramp = [&](const auto& function) {
    CHECK(values_of(function(row(far))) == positive_part);
    CHECK(slope(function, far) == Values{0, 0, 1, 1});
  };
  check_ramp([](F x) { return rt::softplus(x); });
  check_ramp([](F x) { return rt::silu(x); });
  check_ramp([](F x) { return rt::gelu(x); });
  check_ramp([](F x) { return rt::gelu_tanh(x); });
  check_ramp([](F x) {
    return rt::binary_cross_entropy_with_logits(x, rt::zeros_like(x), {rt::Reduction::none});
  });
  CHECK(slope([](F x) { return rt::elu(x); }, far) == Values{0, 0, 1, 1});
  CHECK(slope([](F x) { return rt::tanh(x); }, far) == Values{0, 0, 0, 0});
  CHECK(slope([](F x) { return rt::sigmoid(x); }, far) == Values{0, 0, 0, 0});
  CHECK(values_of(rt::softmax(row({1e30, 1e30, -1e30}))) == Values{0.5, 0.5, 0});
  CHECK(values_of(rt::log_softmax(row({1000, 0}))) == Values{0, -1000});
  CHECK(values_of(rt::logsumexp(row({1000, 0}))) == Values{1000});
}

TEST_CASE("a logit of -inf is a class that cannot occur") {
  const auto loss = [](F x) { return rt::cross_entropy(x, rt::zeros<rt::Index>({})); };
  CHECK(loss(row({1, -inf, 1})).item() == doctest::Approx(std::log(2.0)));
  CHECK(slope(loss, {1, -inf, 1}) == Values{-0.5, 0, 0.5});
  CHECK(slope([](F x) { return rt::logsumexp(x); }, {1, -inf, 1}) == Values{0.5, 0, 0.5});
  const auto divergence = [](F x) { return rt::kl_div(x, row({1, 0}), {rt::Reduction::sum}); };
  CHECK(divergence(row({-2, -inf})).item() == 2);
  CHECK(slope(divergence, {-2, -inf}) == Values{-1, 0});
}

TEST_CASE("logsumexp of a fully masked row is -inf, with a zero gradient as in softmax") {
  CHECK(values_of(rt::logsumexp(row({-inf, -inf}))) == Values{-inf});
  CHECK(values_of(rt::logsumexp(row({}))) == Values{-inf});
  const auto first_row = [](F x) { return rt::logsumexp(x.reshape({2, 2}), 1)[0]; };
  CHECK(slope(first_row, {1, 1, -inf, -inf}) == Values{0.5, 0.5, 0, 0});
}

TEST_CASE("layer_norm keeps its precision far from zero") {
  const Floats y = rt::layer_norm(row({9999, 10001, 9999, 10001}), {4}, Floats(), Floats(), 0);
  CHECK(values_of(y) == Values{-1, 1, -1, 1});
}

TEST_CASE("of several writes to one place, the last wins and takes the gradient") {
  const auto index = rt::tensor<rt::Index>({3}, {1, 0, 1});
  const auto scatter = [&](F source) { return rt::scatter(row({7, 8, 9}), 0, index, source); };
  const auto put = [&](F source) { return rt::index_put(row({7, 8, 9}), {index}, source); };
  CHECK(values_of(scatter(row({1, 2, 3}))) == Values{2, 3, 9});
  CHECK(values_of(put(row({1, 2, 3}))) == Values{2, 3, 9});
  CHECK(slope(scatter, {1, 2, 3}) == Values{0, 1, 1});
}

TEST_CASE("the mean loss of an empty batch is 0") {
  CHECK(rt::mse_loss(row({}), row({})).item() == 0);
  CHECK(rt::cross_entropy(rt::zeros<float>({0, 3}), rt::zeros<rt::Index>({0})).item() == 0);
}

TEST_CASE("integers and bools are summed in 64 bits, and can be moved like any element") {
  const auto bytes = rt::tensor<std::uint8_t>({3}, {200, 250, 100});
  CHECK(rt::sum(bytes).item() == 550);
  CHECK(rt::prod(bytes).item() == 5'000'000);
  CHECK(values_of(rt::cumsum(bytes, 0)) == Values{200, 450, 550});
  CHECK(rt::amax(bytes).item() == 250);
  CHECK(values_of(rt::sort(bytes).values) == Values{100, 200, 250});
  CHECK(values_of(rt::clamp_min(bytes, 150)) == Values{200, 250, 150});
  CHECK(values_of(rt::pad(rt::flip(bytes > 150, 0), {1, 0}, true)) == Values{1, 0, 1, 1});
  CHECK(values_of(rt::round(row({0.5, 1.5, -2.5}))) == Values{0, 2, -2});
}

}  // namespace
}  // namespace op_tests
