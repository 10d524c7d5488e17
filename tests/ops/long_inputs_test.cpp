// Inputs so long that kernels take other paths: blocked sums, and scratch in place of kept buffers.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include <retape/retape.hpp>

#include "ops/outcome.hpp"
#include "support/long_sums.hpp"
#include "support/threads.hpp"

namespace long_inputs_test {

using rt::Index;

TEST_CASE("sums of four million floats stay accurate") {
  const rt::testing::LongSums<rt::Cpu> sums(4'000'000);
  sums.check_norms();
  sums.check_softmax();
  sums.check_indexing();
  sums.check_reductions();
}

TEST_CASE("sums are right at the edges of their blocks") {
  for (const Index count : {4095, 4096, 4097, 4099, 8192, 8209}) {
    CAPTURE(count);
    const rt::testing::LongSums<rt::Cpu> sums(count);
    sums.check_norms();
    sums.check_softmax();
    if (count > 4098) sums.check_indexing();
    if (count > 4096) sums.check_reductions();
  }
}

TEST_CASE("attention over long heads equals its formula, and a budget foresees its scratch") {
  using Inputs = op_tests::Tensors<double>;
  const auto fused = [](const Inputs& x) {
    return rt::scaled_dot_product_attention(x[0], x[1], x[2], {.bias = x[3], .scale = 0.5});
  };
  const auto composed = [](const Inputs& x) {
    return rt::matmul(rt::softmax(rt::matmul(x[0], x[1].transpose(2, 3)) * 0.5 + x[3]), x[2]);
  };
  rt::manual_seed(1);
  constexpr Index keys = 6001;
  const Inputs inputs{rt::randn<double>({1, 3, 5, 5}), rt::randn<double>({1, 3, keys, 5}),
                      rt::randn<double>({1, 3, keys, 7}), rt::randn<double>({3, 1, keys})};
  const op_tests::Outcome expected = op_tests::run<double>(composed, inputs);
  const auto close = [](const op_tests::Values& a, const op_tests::Values& b) {
    return std::ranges::equal(a, b, [](double x, double y) { return std::abs(x - y) < 1e-12; });
  };
  for (const int threads : {1, 2, 4}) {  // fewer than the heads, and more
    const rt::testing::ScopedThreads scoped(threads);
    const op_tests::Outcome actual = op_tests::run<double>(fused, inputs);
    CHECK(close(actual.output, expected.output));
    CHECK(std::ranges::equal(actual.gradients, expected.gradients, close));
    op_tests::check_forecast(fused, op_tests::tracked(inputs));
  }
}

TEST_CASE("a product in double is right across the edges of its blocks") {
  rt::manual_seed(2);
  for (const rt::Shape& size : {rt::Shape{1030, 2, 3}, {2, 1030, 3}, {17, 1030, 1030}}) {
    const auto a = rt::randn<double>({size[0], size[2]});
    const auto b = rt::randn<double>({size[1], size[2]});
    const auto product = rt::linear(a, b);
    for (const Index row : {Index{0}, size[0] - 1}) {
      CHECK(rt::max(rt::abs(product[row] - rt::sum(a[row] * b, {1}))).item() < 1e-11);
    }
  }
}

TEST_CASE("topk of any count and axis agrees with a full sort on the host") {
  rt::manual_seed(3);
  constexpr Index size = 300;
  const auto x = rt::randint(0, 40, {2, size, 3});  // with many ties
  for (const bool largest : {false, true}) {
    const std::vector<Index> line = x[1].select(1, 2).to_vector();
    std::vector<Index> order(size);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {},
                      [&](Index i) { return std::pair(largest ? -line[i] : line[i], i); });
    for (const Index count : {0, 1, 2, 77, 300}) {
      const std::vector expected(order.begin(), order.begin() + count);
      CHECK(rt::topk(x, count, 1, largest).indices[1].select(1, 2).to_vector() == expected);
      CHECK(rt::topk(x.transpose(1, 2), count, 2, largest).indices[1][2].to_vector() == expected);
    }
  }
}

}  // namespace long_inputs_test
