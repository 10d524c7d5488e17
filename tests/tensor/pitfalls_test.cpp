// Code that is natural to write: it must do what it says, or throw.
#include <doctest/doctest.h>

#include <cmath>
#include <cstdint>
#include <string_view>
#include <vector>

#include <retape/retape.hpp>

namespace rt = retape;
using doctest::Contains;
using Floats = std::vector<float>;

namespace {

/// Asks for its pointers anew at every element.
struct Twice {
  static constexpr std::string_view name = "twice";

  rt::Shape shape(rt::InputShapes in) const { return in[0]; }

  void forward(const rt::Forward<float>& pass) const {
    for (rt::Index i = 0; i < pass.input_shape(0).numel(); ++i) {
      pass.output()[i] = 2 * pass.input(0).data()[i];
    }
  }

  void backward(const rt::Backward<float>& pass) const {
    for (rt::Index i = 0; i < pass.input_shape(0).numel(); ++i) {
      pass.input_grad(0)[i] = 2 * pass.output_grad().data()[i];
    }
  }
};

struct WithPlainTensor {
  rt::Tensor<float> positions = rt::zeros<float>({2});
  void visit(auto& member) { member("positions", positions); }
};

}  // namespace

TEST_CASE("an op gets one buffer per gradient, and a broadcast gradient as plain elements") {
  const auto x = rt::ones<float>({4}).requires_grad_();
  rt::sum(rt::apply_op(Twice{}, x)).backward();
  CHECK(x.grad().to_vector() == Floats{2, 2, 2, 2});
}

TEST_CASE("an optimizer refuses to go on after one of its parameters was replaced") {
  rt::nn::Linear<float> layer(4, 1);
  rt::optim::SGD optimizer(rt::nn::parameters(layer));
  rt::nn::Linear<float> moved = std::move(layer);
  CHECK_NOTHROW(optimizer.step());

  moved.weight = rt::Parameter(rt::zeros<float>({1, 4}));
  rt::sum(moved(rt::ones<float>({1, 4}))).backward();
  rt::clip_grad_norm(rt::nn::parameters(moved), 1);
  CHECK_THROWS_WITH(optimizer.step(), Contains("parameter 'weight' was replaced"));
}

TEST_CASE("a visited Tensor that needs a gradient is refused by name") {
  WithPlainTensor module;
  CHECK(rt::nn::parameters(module).empty());
  module.positions.requires_grad_();
  CHECK_THROWS_WITH(rt::nn::parameters(module), Contains("'positions' is a Tensor"));
}

TEST_CASE("small additions to a 16-bit parameter add up in its master") {
  rt::Parameter<rt::bf16> weight(rt::ones<rt::bf16>({1}));
  for (int step = 0; step < 1024; ++step) weight.add_(rt::ones<float>({1}), -0x1p-12);
  CHECK(static_cast<float>(weight.item()) == 0.75F);
}

TEST_CASE("rt::grad takes a braced list of 16-bit tensors") {
  const auto x = rt::full<rt::bf16>({1}, 3).requires_grad_();
  CHECK(rt::grad(rt::mse_loss(x, rt::zeros_like(x)), {x})[0].item() == 6);
}

TEST_CASE("a braced list may mix tensors and expressions") {
  const auto x = rt::tensor<float>({1}, {2});
  CHECK(rt::concat({-x, x}).to_vector() == Floats{-2, 2});
  CHECK(rt::stack({x, x}).shape() == rt::Shape{2, 1});
  const auto n = rt::arange(2);
  CHECK(rt::concat<rt::Index>({n + 1, n}).to_vector() == std::vector<rt::Index>{1, 2, 0, 1});
}

TEST_CASE("where chooses between two numbers") {
  const auto visible = rt::tensor<bool>({2}, {true, false});
  CHECK(rt::where(visible, 0, -INFINITY).to_vector() == Floats{0, -INFINITY});
}

TEST_CASE("unsigned 64-bit values above the signed range keep their order") {
  const std::uint64_t huge = ~std::uint64_t{0};
  CHECK(rt::amax(rt::tensor<std::uint64_t>({2}, {1, huge})).item() == huge);
}
