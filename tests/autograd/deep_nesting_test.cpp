// Checkpoints nested far deeper than a model has them. Planning must cost no more than the ops do.
#include <doctest/doctest.h>

#include <memory>
#include <ranges>
#include <vector>

#include <retape/retape.hpp>

#include "support/bits.hpp"

namespace deep_nesting_test {

namespace rt = retape;
using Tensor = rt::Tensor<double>;

/// Each level runs `before` and `after` ops around the next, and the innermost runs `inside` ops.
struct Nest {
  int depth, before, inside, after;
  bool enabled = true;

  static Tensor chain(Tensor x, int ops) {
    for (int op = 0; op < ops; ++op) x = rt::sin(x);
    return x;
  }

  // NOLINTNEXTLINE(misc-no-recursion): the nesting is what is tested
  Tensor level(const Tensor& x, int left) const {
    if (left == 0) return chain(x, inside);
    // NOLINTNEXTLINE(misc-no-recursion)
    const auto segment = [&] { return chain(level(chain(x, before), left - 1), after); };
    return rt::checkpoint(segment, {.enabled = enabled});
  }

  rt::testing::Bits gradient() const {
    const Tensor x = rt::full<double>({}, 0.01).requires_grad_();
    level(x, depth).backward();
    return rt::testing::gradient_bits(x);
  }
};

TEST_CASE("deeply nested checkpoints give the plain gradients") {
  for (Nest nest : {Nest{300, 0, 1, 1}, Nest{300, 2, 1, 2}, Nest{1200, 1, 20'000, 0}}) {
    CAPTURE(nest.depth);
    const rt::testing::Bits checkpointed = nest.gradient();
    nest.enabled = false;
    CHECK(checkpointed == nest.gradient());
  }
}

TEST_CASE("a segment lies in those around it, and in no other") {
  using rt::detail::Segment;
  rt::Generator generator(1);
  std::vector<std::shared_ptr<const Segment>> segments;
  for (const rt::Index back : rt::randint(1, 4, {200}, &generator).to_vector()) {
    const rt::Index outer = std::ssize(segments) - back;
    segments.push_back(std::make_shared<Segment>(outer >= 0 ? segments[outer] : nullptr));
  }
  for (const auto& inner : segments) {
    std::vector<const Segment*> around;
    for (auto next = inner->enclosing; next; next = next->enclosing) around.push_back(next.get());
    std::vector<const Segment*> found;
    for (const auto& other : segments | std::views::reverse) {
      if (inner->lies_in(other.get())) found.push_back(other.get());
    }
    CHECK(found == around);
  }
}

}  // namespace deep_nesting_test
