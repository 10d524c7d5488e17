// Attention from cuBLASLt's products and a softmax kernel, for all that cuDNN does not take. Scores
// exist one tile at a time, so memory is linear in the lengths.
#pragma once

#include <algorithm>
#include <array>

#include "retape/cuda/elementwise.hpp"
#include "retape/cuda/products.hpp"
#include "retape/kernels/attention.cuh"

namespace retape::detail::gpu {

/// The most scores in a tile. Fewer would leave an H100 waiting for launches.
inline Index scores_per_tile = Index{1} << 23;

/// An array [batch, length, heads, width] as one matrix per head, with rows of zeros up to `rows`.
template <class T>
class HeadMatrices {
 public:
  HeadMatrices(const Shape& shape, Index rows)
      : whole_(Layout::contiguous({shape[0], shape[2], rows, shape[3]})),
        layout_(whole_.sliced(2, 0, shape[1]).permuted({0, 2, 1, 3})),
        memory_(whole_.shape.numel()) {}

  /// Each head of the source gives `group` matrices. `hidden` rows become zeros, so that not even a
  /// NaN in them has any effect.
  HeadMatrices(const Strided<const T>& source, Index rows, Index group = 1,
               const Strided<const bool>& hidden = {})
      : HeadMatrices(source.layout.shape.with(2, source.layout.shape[2] * group), rows) {
    const auto& [sizes, steps, offset] = source.layout;
    const Shape shape{sizes[0], sizes[1], sizes[2], group, sizes[3]};
    const Layout from{shape, {steps[0], steps[1], steps[2], 0, steps[3]}, offset};
    const Strides& to = layout_.strides;
    const Strided<T> target{memory_.data(), {shape, {to[0], to[1], group * to[2], to[2], to[3]}}};
    Copying::fill(Strided<T>{memory_.data(), whole_.sliced(2, shape[1], rows - shape[1])}, T{});
    if (hidden.data == nullptr) {
      Copying::copy(Strided<const T>{source.data, from}, target);
    } else {
      const Strides& strides = hidden.layout.strides;
      const Layout mask{shape, {strides[0], strides[1], 0, 0, 0}, hidden.layout.offset};
      Elementwise::map<T>(
          Hide{}, std::array<Strided<const void>, 2>{{{source.data, from}, {hidden.data, mask}}},
          target);
    }
  }

  Matrices<T> from(Index matrix, Index row = 0) const {
    const Index width = whole_.shape[3];
    const Index stride = whole_.shape[2] * width;
    return {memory_.data() + matrix * stride + row * width, {width, false, stride}};
  }

  template <class To>
  void unpack(To* contiguous) const {
    if (contiguous == nullptr) return;
    Copying::copy(Strided<const T>{memory_.data(), layout_},
                  Strided<To>{contiguous, Layout::contiguous(layout_.shape)});
  }

  /// Does the same with the sum of each `group` of heads.
  template <class To>
  void unpack_sums(Index group, To* contiguous) const {
    if (contiguous == nullptr || group == 1) return unpack(contiguous);
    const Shape& shape = whole_.shape;
    const HeadMatrices sums(layout_.shape.with(2, shape[1] / group), shape[2]);
    Reductions::fold<Fold::sum>({shape[0] * shape[1] / group, group, shape[2] * shape[3]},
                                static_cast<const T*>(memory_.data()), sums.memory_.data());
    sums.unpack(contiguous);
  }

  struct Hide {
    static constexpr int leaves = 2;
    static constexpr unsigned masks = 0b10;
    RETAPE_HOST_DEVICE Wide<T> value(const Wide<T>* x) const { return x[1] != 0 ? 0 : x[0]; }
  };

 private:
  Layout whole_;
  Layout layout_;  // in the source's order of axes
  Scratch<T> memory_;
};

/// Attention in tiles. It needs at least one sequence, head, query and key.
template <class T>
class TiledAttention {
  using C = Wide<T>;

 public:
  TiledAttention(const AttentionArguments<T>& args, const kernels::MaskLayout& mask)
      : args_(args),
        rules_{
            over_scores(args.bias),
            {first_of(args.padded), args.padded.data != nullptr ? args.padded.layout.strides[0] : 0,
             0, 0, args.padded.data != nullptr ? args.padded.layout.strides[1] : 0},
            static_cast<C>(args.scale),
            args.causal,
            args.dropout,
            mask} {}

  void forward(T* output, C* log_sums) const {
    const HeadMatrices<T> outputs(query_shape().with(3, value_width_), queries_);
    for_each_tile([&](const kernels::ScoreTile& tile) {
      score(tile);
      launch("attention", kernels::attention_weights<T>, geometry(tile), tile, rules_,
             products_.data(), weights_.data(), log_sums);
      multiply({tile.matrices, tile.rows, value_width_, padded_keys_}, of_tile(weights_, tile),
               value_.from(tile.first_matrix), of_queries(outputs, tile));
    });
    outputs.unpack(output);
  }

  void backward(const Strided<const T>& output_grad, const AttentionGradients<T>& grads) const {
    const HeadMatrices<T> output_grads(output_grad, queries_);
    const HeadMatrices<T> query_grads(query_shape(), queries_);
    const HeadMatrices<C> key_grads(args_.key.layout.shape.with(2, query_shape()[2]), padded_keys_);
    const HeadMatrices<C> value_grads(args_.value.layout.shape.with(2, query_shape()[2]),
                                      padded_keys_);
    const Scratch<C> wide_grads(tile_size());
    const Scratch<T> product_grads(tile_size());

    for_each_tile([&](const kernels::ScoreTile& tile) {
      const Index first = tile.first_matrix;
      score(tile);
      multiply({tile.matrices, tile.rows, padded_keys_, value_width_},
               of_queries(output_grads, tile), value_.from(first).transposed(),
               of_tile(wide_grads, tile));
      launch("attention", kernels::attention_weights_backward<T>, geometry(tile), tile, rules_,
             products_.data(), wide_grads.data(), grads.bias.data != nullptr, weights_.data(),
             product_grads.data());
      if (grads.bias.data != nullptr) {
        launch_each("attention", tile.matrices * tile.rows * tile.keys,
                    kernels::AddToBias<C>{tile, wide_grads.data(), over_scores(grads.bias)});
      }
      const bool add = tile.first_query > 0;
      if (grads.value != nullptr) {
        multiply({tile.matrices, padded_keys_, value_width_, tile.rows},
                 of_tile(weights_, tile).transposed(), of_queries(output_grads, tile),
                 value_grads.from(first), add);
      }
      if (grads.key != nullptr) {
        multiply({tile.matrices, padded_keys_, width_, tile.rows},
                 of_tile(product_grads, tile).transposed(), of_queries(query_, tile),
                 key_grads.from(first), add);
      }
      if (grads.query != nullptr) {
        multiply({tile.matrices, tile.rows, width_, padded_keys_}, of_tile(product_grads, tile),
                 key_.from(first), of_queries(query_grads, tile));
      }
    });
    query_grads.unpack(grads.query);
    key_grads.unpack_sums(args_.group(), grads.key);
    value_grads.unpack_sums(args_.group(), grads.value);
  }

 private:
  const Shape& query_shape() const { return args_.query.layout.shape; }
  Index tile_size() const { return tile_matrices_ * tile_rows_ * padded_keys_; }

  template <class U>
  static kernels::OverScores<U> over_scores(const Strided<U>& array) {
    if (array.data == nullptr) return {};
    const Strides& strides = array.layout.strides;
    return {first_of(array), strides[0], strides[1], strides[2], strides[3]};
  }

  template <class Work>
  void for_each_tile(const Work& work) const {
    for (Index matrix = 0; matrix < matrices_; matrix += tile_matrices_) {
      for (Index query = 0; query < queries_; query += tile_rows_) {
        work({query_shape()[2], queries_, args_.key.layout.shape[1], padded_keys_, matrix,
              std::min(tile_matrices_, matrices_ - matrix), query,
              std::min(tile_rows_, queries_ - query)});
      }
    }
  }

  static Geometry geometry(const kernels::ScoreTile& tile) {
    return threads_per_row(tile.matrices * tile.rows, tile.padded_keys / kernels::score_lanes);
  }

  template <class U>
  static Matrices<U> of_tile(const Scratch<U>& scores, const kernels::ScoreTile& tile) {
    return {scores.data(), {tile.padded_keys, false, tile.rows * tile.padded_keys}};
  }

  static Matrices<T> of_queries(const HeadMatrices<T>& heads, const kernels::ScoreTile& tile) {
    return heads.from(tile.first_matrix, tile.first_query);
  }

  void score(const kernels::ScoreTile& tile) const {
    multiply({tile.matrices, tile.rows, padded_keys_, width_}, of_queries(query_, tile),
             key_.from(tile.first_matrix).transposed(), of_tile(products_, tile));
  }

  /// Either width may be zero.
  template <class Out>
  static void multiply(const GemmSize& size, const Matrices<const T>& a, const Matrices<const T>& b,
                       const Matrices<Out>& out, bool add = false) {
    if (size.depth == 0) return clear(out.data, size.batch * out.form.batch_stride * sizeof(Out));
    if (size.columns > 0) gemm<T, Out>(size, a, b, out, {add ? out.data : nullptr});
  }

  const AttentionArguments<T>& args_;
  kernels::ScoreRules<T> rules_;
  Index matrices_ = query_shape()[0] * query_shape()[2];
  Index queries_ = query_shape()[1];
  Index width_ = query_shape()[3];
  Index value_width_ = args_.value.layout.shape[3];
  Index padded_keys_ =
      round_up(args_.key.layout.shape[1], 8);  // tensor cores want rows of 16 bytes
  Index tile_rows_ = std::clamp<Index>(scores_per_tile / padded_keys_, 1, queries_);
  Index tile_matrices_ =
      std::clamp<Index>(scores_per_tile / (queries_ * padded_keys_), 1, matrices_);
  HeadMatrices<T> query_{args_.query, queries_};
  HeadMatrices<T> key_{args_.key, padded_keys_, args_.group(), args_.padded};
  HeadMatrices<T> value_{args_.value, padded_keys_, args_.group(), args_.padded};
  Scratch<C> products_{tile_size()};
  Scratch<T> weights_{tile_size()};
};

}  // namespace retape::detail::gpu
