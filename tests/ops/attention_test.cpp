// Tiled attention against the whole score matrix. Tiles are 48 or 64 queries by 256 keys.
#include <doctest/doctest.h>

#include <cmath>
#include <cstddef>
#include <limits>
#include <optional>
#include <random>
#include <vector>

#include <retape/retape.hpp>

#include "ops/twin.hpp"

namespace op_tests {
namespace {

using rt::Index;
using rt::Shape;
constexpr double infinity = std::numeric_limits<double>::infinity();

struct Problem {
  Index batch = 2;
  Index heads = 3;
  Index queries = 70;
  Index keys = 290;
  Index width = 7;
  Index value_width = 19;
  bool causal = false;
  bool padded = false;
  double dropout_p = 0;
  std::optional<Shape> bias{};
  Index group = 1;
  Index offset = 0;
  std::optional<Index> window{};

  op_table::Shapes shapes() const {
    op_table::Shapes result{{batch, heads, queries, width},
                            {batch, heads / group, keys, width},
                            {batch, heads / group, keys, value_width}};
    if (bias) result.push_back(*bias);
    return result;
  }

  /// Sample 0 loses its last keys. The others lose their first, a whole tile if there are two.
  rt::Tensor<bool> padding() const {
    const auto key = rt::arange(keys);
    return rt::where((rt::arange(batch) == 0).unsqueeze(1), key >= keys / 2, key < keys * 9 / 10);
  }

  template <class T>
  rt::Tensor<T> fused(const Tensors<T>& x) const {
    return rt::scaled_dot_product_attention(
        x[0], x[1], x[2],
        {.key_padding_mask = padded ? padding() : rt::Tensor<bool>(),
         .bias = bias ? x[3] : rt::Tensor<T>(),
         .dropout_p = dropout_p,
         .is_causal = causal,
         .causal_offset = offset,
         .sliding_window = window});
  }

  rt::Tensor<double> composed(const Tensors<double>& x) const {
    const auto repeated = [&](const rt::Tensor<double>& shared) {
      return shared.unsqueeze(2).expand({-1, -1, group, -1, -1}).flatten(1, 2);
    };
    rt::Tensor<double> scores = rt::matmul(x[0], repeated(x[1]).transpose(2, 3)) / std::sqrt(width);
    if (bias) scores += x[3];
    if (padded) scores = rt::masked_fill(scores, padding().reshape({batch, 1, 1, keys}), -infinity);
    const auto all = rt::ones<bool>({queries, keys});
    if (causal) scores = rt::masked_fill(scores, rt::triu(all, offset + 1), -infinity);
    if (window) scores = rt::masked_fill(scores, rt::tril(all, offset - *window), -infinity);
    return rt::matmul(rt::dropout(rt::softmax(scores), dropout_p), repeated(x[2]));
  }
};

template <class T>
void check(const Problem& p) {
  INFO("causal ", p.causal, ", padded ", p.padded, ", dropout ", p.dropout_p);
  check_twins<T>(
      p.shapes(), [&](const Tensors<T>& x) { return p.fused(x); },
      [&](const Tensors<double>& x) { return p.composed(x); }, 1);
}

TEST_CASE_TEMPLATE("attention equals its twin at every size around a tile", T, float, double,
                   rt::bf16) {
  // Large before small, since the kernel's buffers keep what an earlier call left in them.
  for (const Shape& size : {Shape{300, 300, 33, 5},
                            {49, 513, 80, 65},
                            {48, 256, 64, 64},
                            {259, 31, 16, 48},
                            {1, 257, 3, 1},
                            {32, 29, 20, 3},
                            {17, 19, 32, 31},
                            {9, 1, 1, 17}}) {
    for (const bool causal : {false, true}) {
      check<T>({1, 2, size[0], size[1], size[2], size[3], causal});
    }
  }
}

TEST_CASE_TEMPLATE("attention equals its twin with masks and dropout", T, float, double, rt::bf16) {
  for (const bool causal : {false, true}) {
    check<T>({.causal = causal, .padded = true});
    check<T>({.causal = causal, .dropout_p = 0.3});
    check<T>({.batch = 7,
              .queries = 11,
              .keys = 13,
              .causal = causal,
              .padded = true,
              .dropout_p = 0.3});
  }
  check<T>({.heads = 2,
            .queries = 291,
            .keys = 291,
            .causal = true,
            .padded = true,
            .dropout_p = 0.2,
            .bias = Shape{2, 291, 291}});
}

TEST_CASE_TEMPLATE("grouped heads, offsets and windows equal the twin in any mix", T, float,
                   rt::bf16) {
  std::minstd_rand random(3);
  const auto below = [&](Index bound) { return static_cast<Index>(random() % bound); };
  for (int round = 0; round < 24; ++round) {
    const Index most = round % 3 == 0 ? 20 : 400;
    Problem p{
        .batch = 1 + below(2), .queries = 1 + below(most), .keys = 1 + below(most), .causal = true};
    p.group = 1 + below(3);
    p.heads = p.group * (1 + below(2));
    p.padded = below(3) == 0;
    // A query with one key has no gradient, which bf16 shows only if dropout's factor is exact.
    p.dropout_p = below(3) == 0 ? 0.5 : 0;
    p.offset = below(2) * below(p.keys + 1);
    if (round % 4 > 0) p.window = 1 + below(below(2) == 0 ? 9 : most);
    INFO("round ", round, ", offset ", p.offset, ", window ", p.window.value_or(0));
    check<T>(p);
  }
}

TEST_CASE("attention refuses heads that do not group, and a window without a causal mask") {
  const auto x = rt::ones<float>({1, 3, 2, 2});
  const auto fewer = x.narrow(1, 0, 2);
  CHECK_THROWS_WITH(rt::scaled_dot_product_attention(x, fewer, fewer),
                    doctest::Contains("multiple"));
  CHECK_THROWS_WITH(rt::scaled_dot_product_attention(x, x, x, {.sliding_window = 1}),
                    "attention: sliding_window needs is_causal");
  CHECK_THROWS_WITH(
      rt::scaled_dot_product_attention(x, x, x, {.is_causal = true, .causal_offset = 3}),
      doctest::Contains("causal_offset is 3"));
}

TEST_CASE("a call full of NaN leaves nothing behind for the next") {
  const auto poison = rt::full<float>({1, 6, 300, 48}, std::nan("")).requires_grad_();
  for (const int count : {3, 1}) {
    const ScopedThreads threads(count);
    rt::sum(rt::scaled_dot_product_attention(poison, poison, poison)).backward();
  }
  check<float>({.padded = true});
}

TEST_CASE_TEMPLATE("attention trains a bias however it broadcasts", T, float, double) {
  for (const Shape& bias :
       {Shape{2, 3, 70, 290}, {3, 70, 290}, {2, 1, 70, 290}, {70, 290}, {2, 1, 1, 290}, {290}}) {
    check<T>({.bias = bias});
  }
}

TEST_CASE_TEMPLATE("attention stays exact when later tiles have far larger scores", T, float,
                   double) {
  const Problem p{.batch = 1, .heads = 1, .queries = 2, .keys = 600};
  const Tensors<T> x = normal_inputs<T>(p.shapes());
  const rt::Tensor<T> bias = rt::cast<T>(rt::arange(600) == 550) * 1e4;
  const auto y = rt::scaled_dot_product_attention(x[0], x[1], x[2], {.bias = bias});
  CHECK(y.to_vector() == x[2].narrow(2, 550, 1).expand(y.shape()).to_vector());
}

TEST_CASE("attention's peak memory is linear in the length, forward and backward") {
  struct Peaks {
    std::size_t forward;
    std::size_t backward;
  };
  const auto peaks = [](Index length) {
    const Problem p{1, 1, length, length, 8, 8, true, true, 0.1, Shape{length}};
    Tensors<float> x = normal_inputs<float>(p.shapes());
    for (auto& input : x) input.requires_grad_();
    const std::size_t before = rt::memory_stats().activation_bytes;
    rt::reset_peak_memory_stats();
    const auto loss = rt::sum(p.fused(x));
    const std::size_t forward = rt::memory_stats().peak_activation_bytes - before;
    rt::reset_peak_memory_stats();
    loss.backward();
    return Peaks{forward, rt::memory_stats().peak_activation_bytes - before};
  };
  const Peaks small = peaks(512);
  const Peaks large = peaks(2048);
  constexpr std::size_t output_bytes = std::size_t{2048} * 8 * sizeof(float);
  CHECK(large.forward >= output_bytes);
  CHECK(large.forward <= 2 * output_bytes);
  CHECK(large.backward <= 6 * output_bytes);
  CHECK(large.forward <= 4.1 * small.forward);
  CHECK(large.backward <= 4.1 * small.backward);
}

TEST_CASE_TEMPLATE("a row with every key masked is zero, and changes nothing for the others", T,
                   float, double, rt::bf16, rt::fp16) {
  // Sample 0 has five real keys and two of padding. Sample 1 is all padding.
  const auto padding = rt::arange(14).reshape({2, 7}) >= 5;
  const auto padded_rows = padding.reshape({2, 1, 7, 1});
  const Tensors<T> clean = normal_inputs<T>({{2, 2, 3, 4}, {2, 2, 7, 4}, {2, 2, 7, 4}});
  const auto unpadded = [&](const rt::Tensor<T>& bias) {
    const auto attend = [&](const Tensors<T>& x) {
      const auto real = [](const rt::Tensor<T>& keys) {
        return keys.slice(0, 0, 1).slice(2, 0, 5);
      };
      const auto y = rt::scaled_dot_product_attention(x[0].slice(0, 0, 1), real(x[1]), real(x[2]),
                                                      {.bias = bias});
      return rt::concat({y, rt::zeros_like(y)});
    };
    return run(attend, clean);
  };
  // Padding is summed in the same places as real keys are, so there is nothing to round apart.
  const auto check_masked = [&](const rt::AttentionOptions<T>& options, const Tensors<T>& inputs) {
    const auto masked = [&](const Tensors<T>& x) {
      return rt::scaled_dot_product_attention(x[0], x[1], x[2], options);
    };
    // A bias chooses the kernel, so the other side gets one of zeros.
    const auto bias = options.bias.defined() ? rt::zeros<T>({1}) : rt::Tensor<T>();
    check_close(run(masked, inputs), unpadded(bias), 0);
  };

  SUBCASE("by a padding mask") { check_masked({.key_padding_mask = padding}, clean); }
  SUBCASE("by a padding mask, with NaN in the padding") {
    check_masked({.key_padding_mask = padding},
                 {clean[0], rt::masked_fill(clean[1], padded_rows, std::nan("")),
                  rt::masked_fill(clean[2], padded_rows, std::nan(""))});
  }
  SUBCASE("by a bias of -inf") {
    const rt::Tensor<T> bias = rt::masked_fill(rt::zeros<T>({2, 7}), padding, -infinity);
    check_masked({.bias = bias.reshape({2, 1, 1, 7})}, clean);
  }
}

TEST_CASE_TEMPLATE("softmax of a fully masked row is zero, and so is its gradient", T, float,
                   double, rt::bf16, rt::fp16) {
  const auto x = rt::tensor<T>({2, 2}, Values{-infinity, -infinity, 3, -infinity});
  const auto softmax = [](const Tensors<T>& in) { return rt::softmax(in[0]); };
  check_close(run<T>(softmax, {x}), {{2, 2}, {0, 0, 1, 0}, {{0, 0, 0, 0}}}, 0);
}

TEST_CASE("a NaN in a query reaches that row of attention and no other") {
  const Tensors<float> x = normal_inputs<float>({{1, 1, 3, 2}, {1, 1, 300, 2}, {1, 1, 300, 1}});
  const auto query = rt::masked_fill(x[0], op_table::mask({3, 1}), std::nan(""));
  CHECK(values_of(rt::isnan(rt::scaled_dot_product_attention(query, x[1], x[2]))) ==
        Values{0, 1, 0});
}

}  // namespace
}  // namespace op_tests
