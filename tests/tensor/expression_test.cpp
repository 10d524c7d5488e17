#include <doctest/doctest.h>

#include <cstdint>
#include <optional>
#include <type_traits>
#include <utility>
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

namespace {

/// Counts tape entries from its construction on.
class EntryCounter {
 public:
  std::uint64_t count() const { return rt::detail::next_sequence - start_; }

 private:
  std::uint64_t start_ = rt::detail::next_sequence;
};

using Product = decltype(Tensor() * Tensor());

static_assert(std::is_assignable_v<Tensor&, Product>);
static_assert(std::is_assignable_v<Product&, Tensor>);
static_assert(!std::is_assignable_v<Tensor, Tensor>);
static_assert(!std::is_assignable_v<Tensor, Product>);
static_assert(!std::is_assignable_v<Product, Tensor>);
static_assert(!std::is_assignable_v<Product, Product>);

template <class X>
concept AddsInPlace = requires(X&& x, Tensor y) { std::forward<X>(x) += y; };

static_assert(AddsInPlace<Tensor&> && AddsInPlace<Product&>);
static_assert(!AddsInPlace<Tensor> && !AddsInPlace<const Tensor&>);
static_assert(!AddsInPlace<rt::Parameter<float>&> && !AddsInPlace<rt::Buffer<float>&>);

}  // namespace

TEST_CASE("a chain is one entry and one allocation") {
  const Tensor a = leaf({1, -2});
  const Tensor b = leaf({3, 4});
  const EntryCounter entries;
  const ActivationMeter meter;
  const Tensor y = rt::relu(a * b + 1) * 0.5 - b;
  CHECK(entries.count() == 1);
  CHECK(meter.peak() == 2 * sizeof(float));
  CHECK(y.to_vector() == Floats{-1, -4});

  rt::sum(y).backward();
  CHECK(a.grad().to_vector() == Floats{1.5, 0});
  CHECK(b.grad().to_vector() == Floats{-0.5, -1});
}

TEST_CASE("a broadcast leaf gets the sum of its gradients") {
  const Tensor column = rt::tensor<float>({2, 1}, {1, 2}).requires_grad_();
  const Tensor row = leaf({10, 20, 30});
  const Tensor number = rt::ones<float>({}).requires_grad_();
  rt::sum(column * row + number).backward();
  CHECK(column.grad().shape() == rt::Shape{2, 1});
  CHECK(column.grad().to_vector() == Floats{60, 60});
  CHECK(row.grad().to_vector() == Floats{3, 3, 3});
  CHECK(number.grad().item() == 6);
}

TEST_CASE("shapes are checked when an expression is built") {
  CHECK_THROWS_WITH_AS(static_cast<void>(vector_of({1, 2}) * vector_of({1, 2, 3})),
                       Contains("mul: shapes [2] and [3] do not broadcast"), rt::Error);
  CHECK_THROWS_WITH_AS(static_cast<void>(vector_of({1}) * Tensor()), Contains("undefined"),
                       rt::Error);
}

TEST_CASE("an expression owns its operands") {
  const auto make = [] {
    Tensor local = vector_of({1, 2});
    float number = 1;
    auto expression = local * vector_of({3, 4}) + number;
    local = vector_of({0, 0});
    number = 0;
    return expression;
  };
  const auto expression = make();
  const Tensor reuses_freed_memory = vector_of({-1, -1});
  CHECK(expression.to_vector() == Floats{4, 9});
}

TEST_CASE("a named expression is evaluated once") {
  const Tensor x = leaf({3});
  const EntryCounter entries;
  auto square = x * x;
  CHECK(square.shape() == rt::Shape{1});
  CHECK(square.requires_grad());
  CHECK(entries.count() == 0);

  Tensor y;
  SUBCASE("used twice") { y = square * square; }
  SUBCASE("copied") {
    const auto copy = square;
    y = copy * square;
  }
  SUBCASE("read, then moved") {
    const Tensor value = square;
    y = std::move(square) * value;
  }
  // NOLINTBEGIN(bugprone-use-after-move)
  SUBCASE("named before it is moved, in one call") { y = square * std::move(square); }
  SUBCASE("named after it is moved, in one call") { y = std::move(square) * square; }
  // NOLINTEND(bugprone-use-after-move)
  SUBCASE("reassigned") {
    square = square * square;
    y = square;
  }

  CHECK(entries.count() == 2);
  CHECK(y.item() == 81);
  y.backward();
  CHECK(x.grad().item() == 108);
}

TEST_CASE("an expression that is reassigned before use forgets its formula") {
  const Tensor x = leaf({3});
  const Tensor other = leaf({5});
  auto expression = x * x;
  expression = other;
  (std::move(expression) * other).backward();
  CHECK(other.grad().item() == 10);
  CHECK_FALSE(x.has_grad());
}

TEST_CASE("an expression that was moved into another is undefined") {
  const Tensor x = leaf({3});
  auto square = x * x;
  // NOLINTBEGIN(bugprone-use-after-move)
  SUBCASE("afterwards") {
    CHECK((std::move(square) * x).item() == 27);
    CHECK_THROWS_WITH_AS(square.item(), Contains("moved from"), rt::Error);
  }
  SUBCASE("in the same call") {
    CHECK_THROWS_WITH_AS((std::move(square) * std::move(square)).item(), Contains("moved from"),
                         rt::Error);
  }
  // NOLINTEND(bugprone-use-after-move)
}

TEST_CASE("grad mode counts when an expression is built, not when it is evaluated") {
  const Tensor x = leaf({3});
  const auto recorded = x * x;
  std::optional<Product> unrecorded;
  {
    const rt::NoGrad no_grad;
    CHECK(recorded.item() == 9);
    unrecorded.emplace(x * x);
  }
  CHECK_FALSE(unrecorded->requires_grad());
  (std::move(*unrecorded) * x + recorded).backward();
  CHECK(x.grad().item() == 9 + 6);
}

TEST_CASE("an expression keeps the value and the version that its parameter had") {
  rt::Parameter weight(vector_of({3}));
  const auto square = weight * weight;
  weight.copy_(vector_of({5}));
  CHECK(square.item() == 9);
  CHECK_THROWS_WITH_AS(square.backward(), Contains("was updated after"), rt::Error);
}

TEST_CASE("a chain of more than eight leaves is split") {
  std::vector<Tensor> x;
  for (int i = 1; i <= 10; ++i) x.push_back(leaf({static_cast<float>(i)}));
  const EntryCounter entries;
  const Tensor y = x[0] * x[1] + x[2] * x[3] + x[4] * x[5] + x[6] * x[7] + x[8] + x[9];
  CHECK(entries.count() == 2);
  CHECK(y.item() == 119);
  y.backward();
  Floats gradients;
  for (const Tensor& input : x) gradients.push_back(input.grad().item());
  CHECK(gradients == Floats{2, 1, 4, 3, 6, 5, 8, 7, 1, 1});
}

TEST_CASE("+= and relu_ rebind a name, and change no other handle") {
  const Tensor x = leaf({-3, 2});
  Tensor y = x * x;
  const Tensor before = y;
  const Tensor saves_y = y * y;
  y -= 5;
  rt::relu_(y);
  y += x;
  y *= x;
  y /= 2;
  CHECK(y.to_vector() == Floats{-1.5, 2});
  CHECK(before.to_vector() == Floats{9, 4});
  rt::sum(saves_y + y).backward();
  CHECK(x.grad().to_vector() == Floats{-108 + 8, 32 + 2});
}
