#include <doctest/doctest.h>

#include <cstdint>
#include <sstream>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <retape/retape.hpp>

namespace rt = retape;
using doctest::Contains;
using Floats = std::vector<float>;
using Indices = std::vector<rt::Index>;

namespace {

struct Mirror {
  static constexpr std::string_view name = "mirror";
};

std::string printed(const auto& x) {
  std::ostringstream text;
  text << x;
  return text.str();
}

}  // namespace

template <>
struct retape::detail::Backend<Mirror> : Backend<Cpu> {};

TEST_CASE("pinned values are converted once, and give a tensor at each upload") {
  std::vector<double> values{1, 2.5, -3, 4};
  const rt::Pinned<float> pinned({2, 2}, values);
  values[0] = 9;
  CHECK(Floats(pinned.begin(), pinned.end()) == Floats{1, 2.5, -3, 4});
  CHECK(pinned.upload()[1].to_vector() == Floats{-3, 4});
  CHECK(pinned.upload().to_vector() == Floats{1, 2.5, -3, 4});
  CHECK(rt::Pinned<float>({0, 3}, Floats()).upload().shape() == rt::Shape{0, 3});
  CHECK_THROWS_WITH(rt::Pinned<float>({3}, values), Contains("needs 3 values, but there are 4"));
  CHECK_THROWS_WITH(rt::Pinned<float>().upload(), Contains("Pinned"));
}

TEST_CASE("a tensor prints its type, its shape and its elements") {
  const auto x = rt::tensor<float>({2, 2}, {1, 2.5, -3, 4});
  CHECK(printed(x) == "Tensor<float, cpu>[2, 2]\n[[1, 2.5],\n [-3, 4]]");
  CHECK(printed(x.select(1, 0)) == "Tensor<float, cpu>[2] [1, -3]");
  CHECK(printed(x[0][1] * 2) == "Tensor<float, cpu>[] 5");
  CHECK(printed(x[1] > 0) == "Tensor<bool, cpu>[2] [false, true]");
  CHECK(printed(x.slice(0, 0, 0)) == "Tensor<float, cpu>[0, 2] []");
  CHECK(printed(rt::Tensor<float>()) == "Tensor(undefined)");
  CHECK(printed(rt::tensor<std::uint8_t>({1}, {65})).ends_with("[1] [65]"));
  CHECK(printed(rt::arange(1001)).ends_with("[1001] [0, 1, 2, ..., 998, 999, 1000]"));
}

TEST_CASE("integer tensors compute exactly") {
  constexpr rt::Index large = (rt::Index{1} << 60) + 1;
  const auto x = rt::tensor<rt::Index>({3}, {-7, 7, large});
  CHECK((x * 2 + 1).to_vector() == Indices{-13, 15, 2 * large + 1});
  CHECK(rt::floor_divide(x, 2).to_vector() == Indices{-4, 3, large / 2});
  CHECK(rt::remainder(x, 4).to_vector() == Indices{1, 3, 1});
  CHECK((x == large - 1).to_vector() == std::vector{false, false, false});
}

TEST_CASE("a number that does not fit an integer tensor's type throws") {
  const auto bytes = rt::tensor<std::uint8_t>({1}, {1});
  CHECK_THROWS_WITH_AS((bytes + 256).eval(), Contains("add: the number 256 does not fit"),
                       rt::Error);
}

TEST_CASE("bool tensors combine, and select without being on the tape") {
  const auto x = rt::tensor<float>({4}, {-2, -1, 1, 2}).requires_grad_();
  const rt::Tensor<bool> inside = (x > -2) & !(x > 1);
  CHECK(inside.to_vector() == std::vector{false, true, true, false});
  CHECK_FALSE(inside.requires_grad());
  rt::sum(rt::where(inside, x * 2, x)).backward();
  CHECK(x.grad().to_vector() == Floats{1, 2, 2, 1});
}

TEST_CASE("gradients pass through casts between floating-point types alone") {
  const auto x = rt::tensor<float>({2}, {1.5, -2.5}).requires_grad_();
  const auto whole = rt::cast<rt::Index>(x);
  CHECK(whole.to_vector() == Indices{1, -2});
  CHECK_FALSE(rt::cast<float>(whole).requires_grad());
  rt::cast<double>(x).backward(rt::tensor<double>({2}, {3, 4}));
  CHECK(x.grad().to_vector() == Floats{3, 4});
}

TEST_CASE("gradients pass between devices, in a segment too") {
  const auto x = rt::tensor<float>({2, 2}, {1, 2, 3, 4}).requires_grad_();
  const rt::Parameter weight(rt::tensor<float, Mirror>({2}, {10, 100}));
  const auto body = [&] {
    const rt::Tensor<float, Mirror> there = x.transpose(0, 1).to<Mirror>();
    return (there * there * weight).to<rt::Cpu>();
  };

  rt::Tensor<float> y;
  SUBCASE("plain") { y = body(); }
  SUBCASE("checkpointed") { y = rt::checkpoint(body); }
  CHECK(y.to_vector() == Floats{10, 900, 40, 1600});
  rt::sum(y).backward();
  CHECK(x.grad().to_vector() == Floats{20, 40, 600, 800});
  static_assert(std::is_same_v<decltype(weight.grad()), rt::Tensor<float, Mirror>>);
  CHECK(printed(weight.grad()) == "Tensor<float, mirror>[2] [5, 25]");
}
