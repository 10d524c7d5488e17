#include <doctest/doctest.h>

#include <type_traits>
#include <vector>

#include <retape/retape.hpp>

#include "support/floats.hpp"

namespace rt = retape;
using doctest::Contains;
using Tensor = rt::Tensor<float>;
using Floats = std::vector<float>;

namespace {

template <class X>
constexpr bool move_only =
    std::is_nothrow_move_constructible_v<X> && std::is_move_assignable_v<X> &&
    !std::is_copy_constructible_v<X> && !std::is_copy_assignable_v<X>;

static_assert(move_only<rt::Parameter<float>>);
static_assert(move_only<rt::Buffer<float>>);

using rt::testing::vector_of;

struct Pair {
  rt::Parameter<float> early = vector_of({2});
  rt::Parameter<float> late = vector_of({3});

  void visit(auto& member) {
    member("early", early);
    member("late", late);
  }
};

}  // namespace

TEST_CASE("a stale parameter throws by name, before any gradient changes") {
  Pair model;
  rt::nn::parameters(model);
  const auto forward = [&] {
    const Tensor hidden = model.early * model.early;
    return Tensor(hidden * model.late);
  };
  Tensor loss;
  SUBCASE("plain") { loss = forward(); }
  SUBCASE("checkpointed") { loss = rt::checkpoint(forward); }
  SUBCASE("through a view") { loss = model.early.unsqueeze(0) * model.late; }

  model.early.copy_(vector_of({5}));
  CHECK_THROWS_WITH_AS(loss.backward(), Contains("parameter 'early' was updated after"), rt::Error);
  CHECK_FALSE(model.early.has_grad());
  CHECK_FALSE(model.late.has_grad());
}

TEST_CASE("a tensor that was read from a parameter never changes") {
  const Tensor initial = vector_of({1, 2});
  rt::Parameter weight(initial);
  const Tensor whole = weight;
  const Tensor view = weight.slice(0, 1);
  weight.lerp_(vector_of({3, 6}), 0.5);
  const Tensor detached = weight.detach();
  weight.clamp_(0, 3);

  CHECK(weight.to_vector() == Floats{2, 3});
  CHECK(detached.to_vector() == Floats{2, 4});
  CHECK(whole.to_vector() == Floats{1, 2});
  CHECK(view.item() == 2);
  CHECK(initial.to_vector() == Floats{1, 2});
}

TEST_CASE("a parameter may be assigned a view of itself") {
  rt::Parameter weight(rt::tensor<float>({2, 2}, {1, 2, 3, 4}));
  weight.copy_(weight.transpose(0, 1));
  CHECK(weight.to_vector() == Floats{1, 3, 2, 4});
}

TEST_CASE("a buffer is copied on write while the tape refers to it, and only then") {
  rt::Buffer scale(vector_of({3}));
  const Tensor x = vector_of({2}).requires_grad_();
  const auto forward = [&] {
    const Tensor scaled = x * scale;
    scale.copy_(vector_of({100}));
    return Tensor(scaled * scaled);
  };
  SUBCASE("plain") { forward().backward(); }
  SUBCASE("checkpointed") { rt::checkpoint(forward).backward(); }
  CHECK(x.grad().item() == 36);
  CHECK(scale.item() == 100);

  const float* address = scale.eval().data();
  scale.copy_(vector_of({7}));
  CHECK(scale.eval().data() == address);
}

TEST_CASE("a frozen parameter may be updated before backward, which uses the value it had") {
  Pair model;
  model.late.requires_grad_(false);
  const Tensor loss = model.early * model.late;
  model.late.copy_(vector_of({100}));
  loss.backward();
  CHECK(model.early.grad().item() == 3);
  CHECK_FALSE(model.late.has_grad());
}

TEST_CASE("a parameter that is frozen after forward gets no gradient") {
  Pair model;
  const Tensor loss = model.early * model.late;
  model.late.requires_grad_(false);
  loss.backward();
  CHECK(model.early.grad().item() == 3);
  CHECK_FALSE(model.late.has_grad());
}

TEST_CASE("tied parameters have one value and one gradient") {
  Pair model;
  model.late.tie(model.early);
  model.late.copy_(vector_of({5}));
  (model.early * model.late).backward();
  CHECK(model.early.item() == 5);
  CHECK(model.early.grad().item() == 10);
  CHECK(model.late.grad().item() == 10);
}
