// Attention for heads of a few tokens, whose rows would leave vectors half empty and spend their
// time on sums across lanes. Here each lane takes a whole head. A head that is shorter than the
// others adds exact zeros, so its bits do not depend on them.
#pragma once

#include <algorithm>
#include <array>
#include <limits>
#include <span>

#include "retape/core/math.hpp"
#include "retape/cpu/attention/head.hpp"
#include "retape/cpu/random_words.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// A matrix whose elements are vectors, with one head in each lane. Strides count numbers.
template <class C>
struct LaneMatrix {
  C* data;
  Index row_stride;
  Index column_stride = vector_size<C>;

  C* at(Index row, Index column) const { return data + row * row_stride + column * column_stride; }
  LaneMatrix transpose() const { return {data, column_stride, row_stride}; }
};

/// Writes `height` rows of a * b. The columns go in fours, and `out` has room for that.
// NOLINTBEGIN(*-avoid-c-arrays): std::array would drop the vector attribute
template <Index height, class C>
[[gnu::noinline]] void multiply_lane_rows(const LaneMatrix<C>& a, const LaneMatrix<C>& b, Index row,
                                          Index columns, Index depth, const LaneMatrix<C>& out) {
  const auto [a_row_stride, a_step] = std::pair{a.row_stride, a.column_stride};
  const auto [b_step, b_column_stride] = std::pair{b.row_stride, b.column_stride};
  for (Index column = 0; column < columns; column += 4) {
    Vector<C> sums[height][4];
#pragma GCC unroll 16
    for (Index k = 0; k < 4 * height; ++k) sums[k / 4][k % 4] = Vector<C>{};
    const C* left = a.at(row, 0);
    const C* right = b.at(0, column);
    for (Index step = 0; step < depth; ++step, left += a_step, right += b_step) {
      Vector<C> rows[height];
#pragma GCC unroll 4
      for (Index r = 0; r < height; ++r) rows[r] = load_vector(left + r * a_row_stride);
#pragma GCC unroll 4
      for (Index c = 0; c < 4; ++c) {
        const Vector<C> value = load_vector(right + c * b_column_stride);
#pragma GCC unroll 4
        for (Index r = 0; r < height; ++r) sums[r][c] += rows[r] * value;
      }
    }
    C* const to = out.at(row, column);
    const Index to_row_stride = out.row_stride;
#pragma GCC unroll 16
    for (Index k = 0; k < 4 * height; ++k) {
      store_vector(sums[k / 4][k % 4], to + k / 4 * to_row_stride + k % 4 * vector_size<C>);
    }
  }
}
// NOLINTEND(*-avoid-c-arrays)

template <class C>
void multiply_lanes(const LaneMatrix<C>& a, const LaneMatrix<C>& b, Index rows, Index columns,
                    Index depth, const LaneMatrix<C>& out) {
  constexpr Index height = vector_registers / 8;
  Index row = 0;
  for (; row + height <= rows; row += height) {
    multiply_lane_rows<height>(a, b, row, columns, depth, out);
  }
  for (; row + 2 <= rows; row += 2) multiply_lane_rows<2>(a, b, row, columns, depth, out);
  if (row < rows) multiply_lane_rows<1>(a, b, row, columns, depth, out);
}

template <class T>
class ShortHeads {
  using C = Wide<T>;
  using Matrix = LaneMatrix<C>;

 public:
  static constexpr Index n = vector_size<C>;
  static constexpr Index max_length = 32;
  static constexpr Index max_width = 32;
  /// Beyond so many elements in a head, transposing them costs more than it saves.
  static constexpr Index max_elements = 20 * max_width;

  /// The numbers of memory that a group needs: eight matrices, and the rows of its dropout masks.
  static constexpr Index memory_size = 9 * max_length * (max_width + 1) * n;

  static bool takes(const AttentionHead<T>& head) {
    const Index length = std::max(head.queries, head.keys);
    const Index width = std::max(head.width, head.value_width);
    return length <= max_length && width <= max_width && length * width <= max_elements &&
           !head.has_gaps && head.args.bias.data == nullptr;
  }

  /// `heads` has at most `n`, and at least one.
  ShortHeads(std::span<const AttentionHead<T>> heads, C* memory) : heads_(heads), next_(memory) {
    for (const AttentionHead<T>& head : heads) {
      queries_ = std::max(queries_, head.queries);
      keys_ = std::max(keys_, head.keys);
    }
  }

  /// Backward finds the softmax again by itself, so the normalisers are only zeros.
  [[gnu::noinline]] void forward(T* output, C* normalisers) {
    const Matrix query = load(args_.query, false, width_);
    const Matrix weights = probabilities(query, load(args_.key, true, width_));
    if (args_.dropout.drops()) drop(weights, dropout_factors_of_heads());
    store_product(weights, load(args_.value, true, value_width_), false, value_width_,
                  take(queries_, value_width_), output);
    for (const AttentionHead<T>& head : heads_) {
      std::fill_n(normalisers + head.normaliser(0), 2 * head.queries, C{0});
    }
  }

  [[gnu::noinline]] void backward(const T* /*output*/, const C* /*normalisers*/,
                                  const Strided<const T>& output_grad,
                                  const AttentionGradients<T>& grads) {
    const Matrix query = load(args_.query, false, width_);
    const Matrix key = load(args_.key, true, width_);
    const Matrix weights = probabilities(query, key);
    const Matrix incoming = load(output_grad, false, value_width_);
    const Matrix score_grads = take(queries_, keys_);
    multiply_lanes(incoming, load(args_.value, true, value_width_).transpose(), queries_, keys_,
                   value_width_, score_grads);
    const Matrix factors = args_.dropout.drops() ? dropout_factors_of_heads() : Matrix{};
    if (args_.dropout.drops()) drop(score_grads, factors);
    through_softmax(weights, score_grads);
    if (args_.dropout.drops()) drop(weights, factors);

    const Matrix result = take(std::max(queries_, keys_), std::max(width_, value_width_));
    store_product(weights.transpose(), incoming, true, value_width_, result, grads.value);
    store_product(score_grads.transpose(), query, true, width_, result, grads.key);
    store_product(score_grads, key, false, width_, result, grads.query);
  }

 private:
  /// One head's rows in memory.
  template <class U>
  struct Rows {
    U* data = nullptr;
    Index count = 0;
  };

  /// The sizes are rounded up for whole squares and fours. The odd row keeps cache sets apart.
  Matrix take(Index rows, Index columns) {
    const Matrix matrix{next_, (round_up(columns, std::max<Index>(n, 4)) + 1) * n};
    next_ += round_up(rows, 4) * matrix.row_stride;
    return matrix;
  }

  template <class U>
  [[gnu::noinline]] Matrix gather(const std::array<Rows<const U>, n>& lanes_rows, Index row_stride,
                                  Index rows, Index width) {
    const Matrix to = take(rows, width);
    for (Index row = 0; row < round_up(rows, 4); ++row) {
      for (Index column = 0; column < round_up(width, 4); column += n) {
        if (row >= rows || column >= width) {
          std::fill_n(to.at(row, column), n * n, C{0});
          continue;
        }
        transpose_vectors<C>(
            [&, at = row * row_stride + column](Index lane) {
              const auto [data, count] = lanes_rows[lane];
              return row < count ? load_wide(data + at, width - column) : Vector<C>{};
            },
            [first = to.at(row, column)](Index i, Vector<C> values) {
              store_vector(values, first + i * n);
            });
      }
    }
    return to;
  }

  Matrix load(const Strided<const T>& input, bool of_keys, Index width) {
    std::array<Rows<const T>, n> rows{};
    std::ranges::transform(heads_, rows.begin(), [&](const AttentionHead<T>& head) {
      return of_keys ? Rows<const T>{head.by_key(input).data, head.keys}
                     : Rows<const T>{head.by_query(input).data, head.queries};
    });
    return gather(rows, input.layout.strides[1], of_keys ? keys_ : queries_, width);
  }

  /// Writes a * b, through `result`, as the heads' rows of a contiguous output unless that is null.
  [[gnu::noinline]] void store_product(const Matrix& a, const Matrix& b, bool of_keys, Index width,
                                       const Matrix& result, T* all) const {
    if (all == nullptr) return;
    const Index rows = of_keys ? keys_ : queries_;
    multiply_lanes(a, b, rows, width, of_keys ? queries_ : keys_, result);
    const Index row_stride = heads_[0].heads * width;
    std::array<Rows<T>, n> targets{};
    std::ranges::transform(heads_, targets.begin(), [&](const AttentionHead<T>& head) {
      const GemmRange own = of_keys ? head.key_rows : head.query_rows;
      const Rows<T> target{head.in_output(all, own, width), of_keys ? head.keys : head.queries};
      for (Index padded = target.count; padded < own.count; ++padded) {
        std::fill_n(target.data + padded * row_stride, width, T{});
      }
      return target;
    });
    for (Index row = 0; row < rows; ++row) {
      for (Index column = 0; column < width; column += n) {
        transpose_vectors<C>(
            [first = result.at(row, column)](Index i) { return load_vector(first + i * n); },
            [&, at = row * row_stride + column](Index lane, Vector<C> values) {
              const auto [data, count] = targets[lane];
              if (row < count) store_rounded(values, width - column, data + at);
            });
      }
    }
  }

  /// A query that sees no key, and the rows beyond a head's own queries, get zeros.
  [[gnu::noinline, gnu::flatten]] Matrix probabilities(const Matrix& query, const Matrix& key) {
    const Matrix scores = take(queries_, keys_);
    multiply_lanes(query, key.transpose(), queries_, keys_, width_, scores);
    Vector<C> own_keys{};
    Vector<C> own_queries{};
    for (Index lane = 0; lane < std::ssize(heads_); ++lane) {
      own_keys[lane] = static_cast<C>(heads_[lane].keys);
      own_queries[lane] = static_cast<C>(heads_[lane].queries);
    }
    const Vector<C> zeros{};
    const auto scale = static_cast<C>(args_.scale);
    for (Index row = 0, keys = keys_; row < queries_; ++row) {
      Vector<C> seen = own_queries > static_cast<C>(row) ? own_keys : zeros;
      const Vector<C> so_far = zeros + static_cast<C>(args_.causal.end_key(row, keys));
      seen = seen < so_far ? seen : so_far;
      const Index first = args_.causal.first_key(row, keys);
      C* const s = scores.at(row, 0);
      Vector<C> peak = zeros + std::numeric_limits<C>::lowest();
      for (Index k = 0; k < keys; ++k, seen -= 1) {
        const Vector<C> score = (k < first ? zeros : seen) > 0 ? load_vector(s + k * n) * scale
                                                               : zeros - math::infinity<C>;
        peak = score > peak ? score : peak;
        store_vector(score, s + k * n);
      }
      Vector<C> total{};
      for (Index k = 0; k < keys; ++k) {
        const Vector<C> weight = map_lanes<C>([](C x) { return math::exp_of_negative(x); },
                                              load_vector(s + k * n) - peak);
        total += weight;
        store_vector(weight, s + k * n);
      }
      const Vector<C> inverse = total == 0 ? zeros : 1 / total;
      for (Index k = 0; k < keys; ++k) store_vector(load_vector(s + k * n) * inverse, s + k * n);
    }
    return scores;
  }

  /// Turns the probabilities' gradients into those of the unscaled products.
  void through_softmax(const Matrix& probabilities, const Matrix& grads) const {
    const auto scale = static_cast<C>(args_.scale);
    for (Index row = 0, keys = keys_; row < queries_; ++row) {
      const C* const p = probabilities.at(row, 0);
      C* const ds = grads.at(row, 0);
      Vector<C> along{};
      for (Index k = 0; k < keys * n; k += n) along += load_vector(p + k) * load_vector(ds + k);
      for (Index k = 0; k < keys * n; k += n) {
        store_vector(load_vector(p + k) * (load_vector(ds + k) - along) * scale, ds + k);
      }
    }
  }

  [[gnu::noinline]] Matrix dropout_factors_of_heads() {
    const DropoutMask& mask = args_.dropout;
    const Index stride = round_up(keys_, n);
    std::array<Rows<const C>, n> rows{};
    RandomWords random;
    for (Index lane = 0; lane < std::ssize(heads_); ++lane, next_ += queries_ * stride) {
      const AttentionHead<T>& head = heads_[lane];
      if (head.keys == 0) continue;
      rows[lane] = {next_, head.queries};
      const auto write = [to = next_, stride, threshold = mask.threshold,
                          kept = static_cast<C>(mask.scale)](Index row,
                                                             const std::uint32_t* words) {
        for (Index i = 0; i < stride; i += n) {
          store_vector(dropout_factors(words + i, threshold, kept), to + row * stride + i);
        }
      };
      random.for_rows(mask.draw, head.place_in_mask({}), head.mask_row_stride(), head.queries,
                      keys_, write);
    }
    return gather(rows, stride, queries_, stride);
  }

  void drop(const Matrix& values, const Matrix& factors) const {
    for (Index row = 0, keys = keys_; row < queries_; ++row) {
      C* const at = values.at(row, 0);
      const C* const kept = factors.at(row, 0);
      for (Index k = 0; k < keys * n; k += n) {
        store_vector(load_vector(at + k) * load_vector(kept + k), at + k);
      }
    }
  }

  std::span<const AttentionHead<T>> heads_;
  C* next_;
  const AttentionArguments<T>& args_ = heads_[0].args;
  Index width_ = heads_[0].width;
  Index value_width_ = heads_[0].value_width;
  Index queries_ = 0;
  Index keys_ = 0;
};

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
