// What lies between the products of tiled attention: masks, bias, softmax and dropout. A tile has
// whole rows of scores, so backward finds each softmax again by itself, whoever ran forward.
#pragma once

#include "retape/core/kernel_arguments.hpp"
#include "retape/kernels/random.cuh"
#include "retape/kernels/softmax.cuh"

namespace retape::detail::kernels {

inline constexpr int score_lanes = 4;

/// An optional array over [batch, heads, queries, keys], broadcast by its strides.
template <class T>
struct OverScores {
  T* data;
  Index batch_stride;
  Index head_stride;
  Index query_stride;
  Index key_stride;

  __device__ T* row(Index batch, Index head, Index query) const {
    if (data == nullptr) return nullptr;
    return data + batch * batch_stride + head * head_stride + query * query_stride;
  }
};

/// Scores [matrices, rows, padded_keys]. Matrix m is head m % heads of sequence m / heads, and
/// columns from `keys` on are padding that aligns the rows.
struct ScoreTile {
  Index heads;
  Index queries;
  Index keys;
  Index padded_keys;
  Index first_matrix;
  Index matrices;
  Index first_query;
  Index rows;
};

/// The [matrices, queries, keys] of the dropout mask, of which a call's scores may be a corner.
struct MaskLayout {
  Index first_matrix;
  Index queries;
  Index keys;
};

template <class T>
struct ScoreRules {
  OverScores<const T> bias;
  OverScores<const bool> padded;
  Wide<T> scale;
  CausalMask causal;
  DropoutMask dropout;
  MaskLayout mask;
};

/// The row that this thread works on.
template <class T>
class ScoreRow {
  using C = Wide<T>;

 public:
  __device__ ScoreRow(const ScoreTile& tile, const ScoreRules<T>& rules, const C* products)
      : span{row_index() * tile.padded_keys, tile.padded_keys, true},
        rules_(rules),
        products_(products + span.start) {
    const Index matrix = tile.first_matrix + row_index() / tile.rows;
    const Index query = tile.first_query + row_index() % tile.rows;
    number = matrix * tile.queries + query;
    in_mask_ = ((rules.mask.first_matrix + matrix) * rules.mask.queries + query) * rules.mask.keys;
    first_visible_ = rules.causal.first_key(query, tile.keys);
    visible_ = rules.causal.end_key(query, tile.keys);
    bias_ = rules.bias.row(matrix / tile.heads, matrix % tile.heads, query);
    padded_ = rules.padded.row(matrix / tile.heads, 0, 0);
    normaliser = row_normaliser<C, score_lanes>(
        span, [this]<int n>(Lanes<n>, Index key) { return this->template scores<n>(key); });
    inverse_ = normaliser.inverse();
  }

  template <int n>
  __device__ __forceinline__ Pack<C, n> probabilities(Index key) const {
    const auto s = scores<n>(key);
    return make_pack<n>([&](int i) { return math::exp(s[i] - normaliser.shift) * inverse_; });
  }

  template <int n>
  __device__ __forceinline__ Pack<C, n> dropout(Index key) const {
    if (rules_.dropout.threshold == 0) return repeated<n>(C{1});
    return dropout_factors<C, n>(rules_.dropout, in_mask_ + key);
  }

  RowSpan span;
  Index number;  ///< among the rows of [batch, heads, queries]
  Normaliser<C> normaliser;

 private:
  template <int n>
  __device__ __forceinline__ Pack<C, n> scores(Index first) const {
    const auto products = load<n>(products_ + first);
    return make_pack<n>([&](int i) -> C {
      const Index key = first + i;
      if (key < first_visible_ || key >= visible_ ||
          (padded_ != nullptr && padded_[key * rules_.padded.key_stride])) {
        return -math::infinity<C>;
      }
      return products[i] * rules_.scale +
             (bias_ != nullptr ? convert<C>(bias_[key * rules_.bias.key_stride]) : C{0});
    });
  }

  const ScoreRules<T>& rules_;
  const C* products_;
  const T* bias_;
  const bool* padded_;
  Index in_mask_;
  Index first_visible_;
  Index visible_;
  C inverse_;
};

/// Writes the probabilities after dropout, and each row's log-sum-exp.
template <class T>
__global__ void __launch_bounds__(max_row_threads)
    attention_weights(ScoreTile tile, const __grid_constant__ ScoreRules<T> rules,
                      const Wide<T>* products, T* weights, Wide<T>* log_sums) {
  if (row_index() >= tile.matrices * tile.rows) return;
  const ScoreRow<T> row(tile, rules, products);
  // Storing this first frees its registers for the loop.
  if (threadIdx.x == 0) log_sums[row.number] = row.normaliser.shift + row.normaliser.log_total();
  row.span.template for_each<score_lanes>([&]<int n>(Lanes<n>, Index key) {
    const auto p = row.template probabilities<n>(key);
    const auto kept = row.template dropout<n>(key);
    store(weights + row.span.start + key, make_pack<n>([&](int i) { return p[i] * kept[i]; }));
  });
}

/// Writes the same weights and the products' gradients. `grads` comes in as the weights' gradients,
/// and leaves as the scores' if `for_bias`.
template <class T>
__global__ void __launch_bounds__(max_row_threads)
    attention_weights_backward(ScoreTile tile, const __grid_constant__ ScoreRules<T> rules,
                               const Wide<T>* products, Wide<T>* grads, bool for_bias, T* weights,
                               T* product_grads) {
  using C = Wide<T>;
  if (row_index() >= tile.matrices * tile.rows) return;
  const ScoreRow<T> row(tile, rules, products);
  const Index start = row.span.start;
  RowSum<C> sum;
  row.span.template for_each<score_lanes>([&]<int n>(Lanes<n>, Index key) {
    const auto p = row.template probabilities<n>(key);
    const auto kept = row.template dropout<n>(key);
    const auto dw = load<n>(grads + start + key);
    const auto dp = make_pack<n>([&](int i) { return dw[i] * kept[i]; });
    sum.template add<n>([&](int i) { return p[i] * dp[i]; });
    store(weights + start + key, make_pack<n>([&](int i) { return p[i] * kept[i]; }));
    if (rules.dropout.threshold > 0) store(grads + start + key, dp);  // cheaper than Philox again
  });
  const C along = sum.of_row();
  row.span.template for_each<score_lanes>([&]<int n>(Lanes<n>, Index key) {
    const auto p = row.template probabilities<n>(key);
    const auto dp = load<n>(grads + start + key);
    const auto ds = make_pack<n>([&](int i) { return p[i] * (dp[i] - along); });
    if (for_bias) store(grads + start + key, ds);
    store(product_grads + start + key, make_pack<n>([&](int i) { return ds[i] * rules.scale; }));
  });
}

/// Where several of the tile's scores share an element of the bias, the first score's thread adds
/// up all of their gradients, in order.
template <class C>
struct AddToBias {
  ScoreTile tile;
  const C* score_grads;
  OverScores<C> bias;

  __device__ void operator()(Index at) const {
    const Index key = at % tile.keys;
    const Index row = at / tile.keys % tile.rows;
    const Index local = at / tile.keys / tile.rows;
    const Index head = (tile.first_matrix + local) % tile.heads;
    const bool all_batches = bias.batch_stride == 0;
    const bool all_heads = bias.head_stride == 0;
    const Index step = all_batches && !all_heads ? tile.heads : 1;
    const bool follows = all_batches ? local >= step : all_heads && local > 0 && head > 0;
    if (follows || (bias.query_stride == 0 && row > 0) || (bias.key_stride == 0 && key > 0)) return;

    const Index end = all_batches
                          ? tile.matrices
                          : least(local + (all_heads ? tile.heads - head : 1), tile.matrices);
    LongSum<C> sum = 0;
    for (Index m = local; m < end; m += step) {
      for (Index r = row; r < (bias.query_stride == 0 ? tile.rows : row + 1); ++r) {
        for (Index k = key; k < (bias.key_stride == 0 ? tile.keys : key + 1); ++k) {
          sum += score_grads[(m * tile.rows + r) * tile.padded_keys + k];
        }
      }
    }
    bias.row((tile.first_matrix + local) / tile.heads, head,
             tile.first_query + row)[key * bias.key_stride] += static_cast<C>(sum);
  }
};

}  // namespace retape::detail::kernels
