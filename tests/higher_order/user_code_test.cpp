// Users' functors and ops at second order.
#include <array>
#include <concepts>
#include <limits>
#include <numbers>
#include <tuple>

#include "higher_order/derivatives.hpp"

namespace higher_order_tests {

struct Softsign {
  static constexpr std::string_view name = "softsign";
  template <class T>
  T value(T x) const {
    return x / (1 + std::abs(x));
  }
  template <class T>
  T derivative(T x) const {
    return 1 / ((1 + std::abs(x)) * (1 + std::abs(x)));
  }
};

/// A setting, branches and two arguments.
struct BentProduct {
  static constexpr std::string_view name = "bent_product";
  float bend;
  template <class T>
  T value(T x, T y) const {
    if (x > bend && y > 0) return std::sqrt(y) * x * x;
    return std::max(x, y) * std::sin(std::numbers::pi_v<T> * x);
  }
  template <class T>
  std::array<T, 2> derivative(T x, T y) const {
    if (x > bend && y > 0) return {2 * x * std::sqrt(y), x * x / (2 * std::sqrt(y))};
    const T wave = std::sin(std::numbers::pi_v<T> * x);
    T by_x = std::max(x, y) * std::numbers::pi_v<T> * std::cos(std::numbers::pi_v<T> * x);
    if (x >= y) by_x += wave;
    return {by_x, x < y ? wave : T{0}};
  }
};

struct StraightThrough {
  static constexpr std::string_view name = "straight_through";
  auto value(auto x) const { return std::round(x); }
  template <class T>
  T derivative(T /*x*/) const {
    return 1;
  }
};

TEST_CASE("a templated functor has higher derivatives, fused or not") {
  const auto function = [](const Tensors& x) {
    return rt::elementwise(BentProduct{0.25F}, rt::elementwise(Softsign{}, x[0] * 2), x[1]) * x[0];
  };
  const Tensors inputs{leaf({-1.2, 0.7, 3, 0.1}), leaf({0.4, 1.5, -2, -0.3})};
  CHECK(rt::gradcheck(function, inputs));
  CHECK(rt::gradgradcheck(function, inputs, {.atol = 1e-7, .rtol = 1e-7}));

  const Tensor x = leaf({1.7});
  const Tensor cube = rt::pow(rt::elementwise(StraightThrough{}, x), 3);
  CHECK(derivative(derivative(cube, x), x).item() == 6 * 2);
}

/// Its derivative is one of the standard library's functions, so the kernel's first gradient is the
/// oracle for the recorded one, and finite differences are for the next.
struct Standard {
  static constexpr std::string_view name = "standard";
  int which;
  auto value(auto x) const { return x; }
  template <class T>
  T derivative(T x) const {
    using Limits = std::numeric_limits<T>;
    const T y = x * x - T{0.3};
    switch (which) {
      case 0:
        return std::sinh(x);
      case 1:
        return std::cosh(x);
      case 2:
        return std::asinh(x);
      case 3:
        return std::acosh(2 + y);
      case 4:
        return std::atanh(x / 3);
      case 5:
        return std::exp2(x);
      case 6:
        return std::log2(2 + y);
      case 7:
        return std::log10(2 + y);
      case 8:
        return std::cbrt(x);
      case 9:
        return std::erfc(x);
      case 10:
        return std::hypot(x, y);
      case 11:
        return std::hypot(y, 3 * x);
      case 12:
        return std::fma(x, y, x);
      case 13:
        return static_cast<T>(std::pow(2, x));
      case 14:
        return std::copysign(y, x);
      case 15:
        return std::trunc(x) * x;
      case 16:
        return static_cast<T>(std::fmax(x, y) - std::fmin(y, 1));
      case 17:
        return static_cast<T>(std::isfinite(x) && !std::isinf(x) ? x / Limits::epsilon() / 1e15
                                                                 : y);
      case 18:
        return std::round(x) * std::rint(y);
      default:
        return std::atan2(x, y);
    }
  }
};

TEST_CASE("the standard library's functions work in a functor") {
  for (int which = 0; which < 20; ++which) {
    CAPTURE(which);
    CHECK(
        rt::gradgradcheck([&](const Tensors& x) { return rt::elementwise(Standard{which}, x[0]); },
                          {leaf({-2.2, -0.6, -0.1, 0.1, 0.7, 1.9})}, {.atol = 1e-7, .rtol = 1e-7}));
  }
}

struct OnlyForNumbers {
  static constexpr std::string_view name = "only_for_numbers";
  template <std::floating_point T>
  T value(T x) const {
    return std::tgamma(x);
  }
  template <std::floating_point T>
  T derivative(T x) const {
    return x;
  }
};

struct Halving {
  static constexpr std::string_view name = "halving";
  template <class T>
  T value(T x) const {
    while (x > 1) x /= 2;
    return x;
  }
  template <class T>
  T derivative(T x) const {
    return value(x) / x;
  }
};

/// x^3. Its second output is x^2, which its backward may read.
struct PlainCube {
  static constexpr std::string_view name = "cube";

  std::tuple<rt::Output<double>, rt::Output<double>> shape(rt::InputShapes in) const {
    return {{in[0]}, {in[0]}};
  }
  void forward(const rt::Forward<double>& pass) const {
    pass.set_output(0, rt::pow(pass.input(0), 3));
    pass.set_output(1, rt::square(pass.input(0)));
  }
  void backward(const rt::Backward<double>& pass) const {
    pass.add_input_grad(0, 3 * pass.output(1) * pass.output_grad());
  }
};

struct Cube : PlainCube {
  enum class Way : std::uint8_t { right, cut, through_output, too_large, forgetful };
  Way way;

  void differentiable_backward(const rt::DifferentiableBackward<double>& pass) const {
    const Tensor x = way == Way::cut ? pass.input(0).detach() : pass.input(0);
    const Tensor squares = way == Way::through_output ? pass.output(1) : Tensor(x * x);
    if (way != Way::forgetful)
      pass.add_input_grad(0, (way == Way::too_large ? 4 : 3) * squares * pass.output_grad());
  }
};

/// It has no other backward, and reads its own output.
struct Growth {
  static constexpr std::string_view name = "growth";

  rt::Shape shape(rt::InputShapes in) const { return in[0]; }
  rt::Reads reads(rt::Wanted /*wanted*/) const { return rt::Reads{}.output(); }
  void forward(const rt::Forward<double>& pass) const {
    pass.set_output(0, rt::exp(pass.input(0)));
  }
  void differentiable_backward(const rt::DifferentiableBackward<double>& pass) const {
    pass.add_input_grad(0, pass.output() * pass.output_grad());
  }
};

TEST_CASE(
    "an op's differentiable_backward gives its higher derivatives, and gradgradcheck checks it") {
  const Tensors inputs{leaf({0.5, -2})};
  const auto passes = [&](Cube::Way way) {
    return rt::gradgradcheck(
        [&](const Tensors& x) { return std::get<0>(rt::apply_op(Cube{{}, way}, x[0])); }, inputs,
        {.raise_exception = false});
  };
  CHECK(passes(Cube::Way::right));
  CHECK_FALSE(passes(Cube::Way::cut));
  CHECK_FALSE(passes(Cube::Way::too_large));
  CHECK_THROWS_WITH(passes(Cube::Way::through_output),
                    Contains("cube: its differentiable_backward reads output 1"));
  CHECK_THROWS_WITH(passes(Cube::Way::forgetful),
                    Contains("cube: backward gave no gradient to input 0"));

  const auto growth = [](const Tensors& x) {
    return rt::checkpoint([&] { return rt::sin(rt::apply_op(Growth{}, x[0] * 2)); });
  };
  CHECK(rt::gradcheck(growth, inputs));
  CHECK(rt::gradgradcheck(growth, inputs));
}

struct CachedFactor {
  static constexpr std::string_view name = "cached_factor";
  auto value(auto x) const { return x * x * x; }
  template <class T>
  T derivative(T x) const {
    static const T three = std::sqrt(T{9});
    return three * x * x;
  }
};

TEST_CASE("a functor's static constant is right in every formula that it is part of") {
  const Tensor x = leaf({2});
  CHECK(derivative(derivative(rt::elementwise(CachedFactor{}, x), x), x).item() == 12);
  CHECK(derivative(derivative(rt::elementwise(CachedFactor{}, 2 * x), x), x).item() == 96);
}

TEST_CASE("kinks and saturated losses have PyTorch's second derivatives") {
  const Tensor zero = leaf({0});
  const auto curvature = [](const Tensor& y, const Tensor& x) {
    return derivative(derivative(y + rt::sum(x * x), x), x).item() - 2;
  };
  CHECK(curvature(rt::sum(rt::abs(zero)), zero) == 0);
  CHECK(curvature(rt::l1_loss(zero, zero.detach()), zero) == 0);
  CHECK(curvature(rt::smooth_l1_loss(zero, zero.detach(), {.beta = 0}), zero) == 0);
  const Tensor sure = leaf({720});
  CHECK(curvature(rt::sigmoid_focal_loss(sure, rt::ones_like(sure)), sure) == 0);
}

TEST_CASE("EnableGrad lets an evaluation take a gradient, and the error says so") {
  const Tensor x = leaf({3});
  const rt::NoGrad evaluating;
  CHECK_THROWS_WITH(derivative(x * x, x), Contains("EnableGrad"));
  const rt::EnableGrad recording;
  CHECK(derivative(x * x, x).item() == 6);
}

TEST_CASE("hvp refuses a loss that uses none of the parameters") {
  const rt::Parameter<double> unused = rt::ones<double>({1});
  const Tensor x = leaf({3});
  CHECK_THROWS_WITH(rt::hvp(rt::sum(x * x), {unused}, {x.detach()}),
                    Contains("none of the parameters"));
}

struct ByPrecision {
  static constexpr std::string_view name = "by_precision";
  auto value(auto x) const { return x; }
  template <class T>
  T derivative(T x) const {
    return x * x / (x * x + static_cast<T>(std::same_as<T, float> ? 1e-6 : 1e-12));
  }
};

TEST_CASE("code without a second derivative is refused by name, and its tape stays whole") {
  const Tensor x = leaf({3});
  const auto check = [&](const Tensor& y, const char* message) {
    const Tensor loss = rt::checkpoint([&] { return rt::sin((y * 2).eval()) + x; });
    CHECK_THROWS_WITH(derivative(loss, x), Contains(message));
    CHECK_THROWS_WITH(loss.backward({.create_graph = true}), Contains(message));
    CHECK_FALSE(x.has_grad());
    loss.backward();
    CHECK(x.has_grad());
    x.zero_grad();
  };
  check(rt::elementwise(OnlyForNumbers{}, x), "only_for_numbers: for create_graph");
  check(rt::elementwise(ByPrecision{}, x),
        "by_precision: for create_graph, the functor must have one formula");
  check(rt::elementwise(Halving{}, x), "halving: for create_graph, a functor may make at most 64");
  check(std::get<0>(rt::apply_op(PlainCube{}, x)), "cube: create_graph cannot go through this op");
}

}  // namespace higher_order_tests
