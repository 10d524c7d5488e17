// Attention over packed sequences, against the same sequences in a padded batch and alone.
#include <doctest/doctest.h>

#include <cmath>
#include <random>
#include <vector>

#include <retape/retape.hpp>

#include "ops/twin.hpp"
#include "support/bits.hpp"

namespace op_tests {
namespace {

using rt::Index;
using rt::SequenceOffsets;

struct PackedProblem {
  SequenceOffsets queries;
  SequenceOffsets keys = queries;
  bool causal = false;
  double dropout_p = 0;
  Index width = 16;

  /// From [tokens, heads, width] to [batch, heads, length, width].
  static rt::Tensor<double> padded(const rt::Tensor<double>& x, const SequenceOffsets& offsets) {
    std::vector<rt::Tensor<double>> rows;
    for (Index k = 0; k < offsets.count(); ++k) {
      rows.push_back(rt::pad(x.narrow(0, offsets.start(k), offsets.length(k)),
                             {0, 0, 0, 0, 0, offsets.max_length() - offsets.length(k)}));
    }
    return rt::stack(rows).transpose(1, 2);
  }

  /// The whole matrix of scores, which shares no code with the kernel.
  rt::Tensor<double> composed(const Tensors<double>& x) const {
    const Index length = keys.max_length();
    std::vector<Index> lengths(keys.count());
    for (Index k = 0; k < keys.count(); ++k) lengths[k] = keys.length(k);
    rt::Tensor<bool> hidden =
        rt::arange(length) >= rt::tensor<Index>({keys.count(), 1, 1, 1}, lengths);
    if (causal) hidden = hidden | rt::triu(rt::ones<bool>({queries.max_length(), length}), 1);
    const rt::Tensor<double> scores = rt::masked_fill(
        rt::matmul(padded(x[0], queries), padded(x[1], keys).transpose(2, 3)) / std::sqrt(width),
        hidden, -INFINITY);
    const auto all = rt::matmul(rt::dropout(rt::softmax(scores), dropout_p), padded(x[2], keys));
    std::vector<rt::Tensor<double>> rows;
    for (Index k = 0; k < queries.count(); ++k) {
      rows.push_back(all[k].transpose(0, 1).narrow(0, 0, queries.length(k)));
    }
    return rt::concat(rows);
  }

  template <class T>
  void check() const {
    INFO("causal ", causal, ", dropout ", dropout_p);
    check_twins<T>(
        {{queries.tokens(), 3, width}, {keys.tokens(), 3, width}, {keys.tokens(), 3, width + 3}},
        [&](const Tensors<T>& x) {
          return rt::varlen_attention(x[0], x[1], x[2], queries, {keys, dropout_p, causal});
        },
        [&](const Tensors<double>& x) { return composed(x); }, 1);
  }
};

TEST_CASE_TEMPLATE("packed attention equals padded attention, with the same dropout masks", T,
                   float, double, rt::bf16) {
  for (const bool causal : {false, true}) {
    const auto mixed = SequenceOffsets::from_lengths({3, 0, 1, 270, 17, 0, 33, 2});
    PackedProblem{.queries = mixed, .causal = causal, .dropout_p = 0.2}.check<T>();
    PackedProblem{SequenceOffsets::from_lengths({1, 5, 0, 70}),
                  SequenceOffsets::from_lengths({40, 0, 6, 21}), causal, 0.1, 7}
        .check<T>();
  }
}

TEST_CASE("packed attention equals padded attention for random lengths") {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): repeatable
  for (int trial = 0; trial < 20; ++trial) {
    std::vector<Index> lengths(1 + random() % 6);
    for (Index& length : lengths) length = static_cast<Index>(random() % 60);
    lengths.push_back(1);
    PackedProblem{.queries = SequenceOffsets::from_lengths(lengths),
                  .causal = random() % 2 == 0,
                  .dropout_p = random() % 2 == 0 ? 0 : 0.3,
                  .width = static_cast<Index>(1 + random() % 40)}
        .check<float>();
  }
}

TEST_CASE_TEMPLATE("a sequence has the same bits alone and between neighbours full of NaN", T,
                   float, rt::bf16) {
  for (const Index length : {1, 9, 45}) {
    const rt::Tensor<T> own = normal_inputs<T>({{length, 2, 24}})[0];
    const auto bits_between = [&](Index before, Index after) {
      const auto poison = [](Index rows) { return rt::full<T>({rows, 2, 24}, std::nan("")); };
      const auto leaf = own.detach().requires_grad_();
      const auto x = rt::concat({poison(before), leaf, poison(after)});
      const auto y =
          rt::varlen_attention(x, x, x, SequenceOffsets::from_lengths({before, length, after}));
      y.backward(x.detach());
      return std::pair{rt::testing::bits(y.narrow(0, before, length)),
                       rt::testing::bits(leaf.grad())};
    };
    CHECK(bits_between(70, 5) == bits_between(0, 0));
  }
}

TEST_CASE("bad offsets are refused with their fault") {
  using doctest::Contains;
  CHECK_THROWS_WITH(SequenceOffsets(std::vector<Index>{}), Contains("there are no offsets"));
  CHECK_THROWS_WITH(SequenceOffsets({2, 5}), Contains("the first offset must be 0, but it is 2"));
  CHECK_THROWS_WITH(SequenceOffsets({0, 5, 4}), Contains("offset 2 is 4"));
  CHECK_THROWS_WITH(SequenceOffsets::from_lengths({3, -1}),
                    Contains("sequence 1 has the length -1"));
  CHECK_THROWS_WITH(SequenceOffsets::from_lengths({3, INT64_MAX}), Contains("overflow"));
  CHECK_THROWS_WITH(SequenceOffsets({0, 5}).length(1), Contains("only 1 sequences"));

  const auto x = rt::ones<float>({5, 2, 4});
  CHECK_THROWS_WITH(rt::varlen_attention(x, x, x, {}), Contains("the offsets are undefined"));
  CHECK_THROWS_WITH(rt::varlen_attention(x, x, x, {0, 2, 6}), Contains("the offsets end at 6"));
  CHECK_THROWS_WITH(rt::varlen_attention(x, x, x, {0, 2, 5}, {.key_offsets = {0, 5}}),
                    Contains("2 sequences and the keys 1"));
  CHECK_THROWS_WITH(rt::varlen_attention(x[0], x[0], x[0], {0, 2}),
                    Contains("[queries, heads, width]"));
  CHECK_THROWS_WITH(rt::sequence_mean(x, {0, 4}), Contains("the offsets end at 4"));
}

}  // namespace
}  // namespace op_tests
