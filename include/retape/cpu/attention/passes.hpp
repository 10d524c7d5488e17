// Forward and backward of one head, in tiles with an online softmax. Forward keeps two numbers per
// query, from which backward recomputes each tile's probabilities.
#pragma once

#include <algorithm>
#include <array>
#include <limits>

#include "retape/core/math.hpp"
#include "retape/cpu/attention/buffers.hpp"
#include "retape/cpu/attention/head.hpp"
#include "retape/cpu/attention/prefetch.hpp"
#include "retape/cpu/random_words.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

template <class Kernel, class T>
class HeadPass {
  using C = Wide<T>;
  using Word = typename Kernel::Word;
  using Buffers = AttentionBuffers<Kernel, T>;

 public:
  HeadPass(const AttentionHead<T>& head, const NextHeadFetch& fetch, std::byte* memory,
           bool backward)
      : head_(head),
        fetch_(fetch),
        p_(memory, {head.queries, head.keys, head.width, head.value_width, head.has_gaps},
           backward) {}

  [[gnu::noinline]] void forward(T* output, C* normalisers) const {
    pack_scaled_keys(of_keys(head_.args.key, head_.width));
    pack(of_keys(head_.args.value, head_.value_width), head_.keys, head_.value_width, p_.value);
    T* const out = head_.in_output(output, head_.query_rows, head_.value_width);

    for (Index query = 0; query < head_.queries; query += tile_queries) {
      const Index rows = std::min(tile_queries, head_.queries - query);
      const GemmRange keys = head_.visible_keys({query, rows});
      const Left queries =
          left(head_.by_query(head_.args.query).from(query, 0), rows, head_.width, p_.query_left);
      Softmax softmax;
      if (keys.count == 0) clear(p_.sums, rows);
      for (Index key = keys.first; key < keys.end(); key += tile_keys) {
        const Tile tile{query, rows, key, std::min(tile_keys, keys.end() - key), key == keys.first};
        score(tile, queries);
        exponentiate(tile, softmax);
        multiply(left(p_.scores.operand(), rows, tile.columns, p_.weights), below(p_.value, key),
                 {rows, head_.value_width}, p_.sums, !tile.first);
      }
      for (Index row = 0; row < rows; ++row) {
        const C inverse =
            keys.count == 0 || softmax.total[row] == 0 ? C{0} : 1 / softmax.total[row];
        store_scaled(p_.sums[row], inverse, head_.value_width,
                     out + (query + row) * head_.heads * head_.value_width);
        normalisers[head_.normaliser(query + row)] = keys.count == 0 ? C{0} : softmax.peak[row];
        normalisers[head_.normaliser(query + row) + 1] = inverse;
      }
    }
  }

  [[gnu::noinline]] void backward(const T* output, const C* normalisers,
                                  const Strided<const T>& output_grad,
                                  const AttentionGradients<T>& grads) const {
    const GemmOperand<T> keys = of_keys(head_.args.key, head_.width);
    pack_scaled_keys(keys);
    if (grads.query != nullptr) pack(keys, head_.keys, head_.width, p_.key);
    pack(of_keys(head_.args.value, head_.value_width).transpose(), head_.value_width, head_.keys,
         p_.value_t);
    // Otherwise the first tile of queries meets every key, and starts the sums itself.
    const bool cleared = head_.args.causal.on || head_.queries == 0;
    if (cleared) {
      clear(p_.key_grad, head_.keys);
      clear(p_.value_grad, head_.keys);
    }
    for (Index query = 0; query < head_.queries; query += tile_queries) {
      backward_queries({query, std::min(tile_queries, head_.queries - query)}, output, normalisers,
                       head_.by_query(output_grad).from(query, 0), grads, cleared || query > 0);
    }
    store_rows(p_.key_grad, head_.keys, scale(), head_.key_rows, head_.width, grads.key);
    store_rows(p_.value_grad, head_.keys, 1, head_.key_rows, head_.value_width, grads.value);
  }

 private:
  static constexpr Index tile_queries = Buffers::tile_queries;
  static constexpr Index tile_keys = Buffers::tile_keys;
  static constexpr Index n = vector_size<C>;
  /// Keys that are packed as bf16 would be rounded by the scale, so their scores get it instead.
  static constexpr bool scales_keys = std::same_as<Word, C>;

  struct Left {
    const Word* data;
    Index row_stride;
    Index depth_stride;
    Index words;
  };

  /// Each row's largest score so far, and its sum of exponentials.
  struct Softmax {
    std::array<C, tile_queries> peak;
    std::array<C, tile_queries> total;
  };

  C scale() const { return static_cast<C>(head_.args.scale); }

  /// Padded keys become zeros, so that not even a NaN in them has any effect.
  GemmOperand<T> of_keys(const Strided<const T>& input, Index width) const {
    const GemmOperand<T> rows = head_.by_key(input);
    if (!head_.has_gaps) return rows;
    for (Index key = 0; key < head_.keys; ++key) {
      if (head_.is_padded(key)) {
        std::fill_n(p_.without_gaps[key], width, T{});
      } else {
        std::copy_n(rows.from(key, 0).data, width, p_.without_gaps[key]);
      }
    }
    return p_.without_gaps.operand();
  }

  static void pack(GemmOperand<T> b, Index depth, Index columns, Panel<Word> to) {
    pack_by_depth(b, depth, columns, packed_words<Kernel>(depth), to.data, to.leading_dimension);
  }

  void pack_scaled_keys(GemmOperand<T> keys) const {
    pack(keys.transpose(), head_.width, head_.keys, p_.key_t);
    if constexpr (scales_keys) scale_rows(p_.key_t, head_.width, head_.keys);
  }

  void scale_rows(Panel<C> panel, Index rows, Index columns) const {
    const C factor = scale();
    for (Index row = 0; row < rows; ++row) {
      C* const at = panel[row];
      for (Index i = 0; i < columns; i += n) store_vector(load_vector(at + i) * factor, at + i);
    }
  }

  template <class U>
  static Left left(GemmOperand<U> a, Index rows, Index depth, Panel<Word> buffer) {
    const Index words = packed_words<Kernel>(depth);
    if constexpr (std::same_as<U, Word>) {
      if (a.transposed) return {a.data, 1, a.leading_dimension, words};
      return {a.data, a.leading_dimension, 1, words};
    } else {
      pack_by_rows(a, rows, depth, words, buffer.data, buffer.leading_dimension);
      return {buffer.data, buffer.leading_dimension, 1, words};
    }
  }

  /// A right operand from that step of its depth on, or from that column on.
  static Panel<Word> below(Panel<Word> b, Index step) {
    return {b[step / word_depth<Word>], b.leading_dimension};
  }
  static Panel<Word> beside(Panel<Word> b, Index column) {
    return {b.data + column, b.leading_dimension};
  }

  static void multiply(const Left& a, Panel<Word> b, std::pair<Index, Index> size, Panel<C> out,
                       bool add) {
    Kernel::multiply({a.data, a.row_stride, a.depth_stride, b.data, b.leading_dimension, out.data,
                      out.leading_dimension, a.words, add ? out.data : nullptr},
                     size.first, round_up(size.second, n));
  }

  static void clear(Panel<C> panel, Index rows) { std::fill(panel[0], panel[rows], C{0}); }

  static void store_scaled(const C* from, C factor, Index count, T* to) {
    for_vectors<C>(count, [=](Index i, Index left) {
      store_rounded(load_vector(from + i) * factor, left, to + i);
    });
  }

  /// Writes a gradient's rows, of which those beyond `count` are zeros.
  void store_rows(Panel<C> from, Index count, C factor, GemmRange rows, Index width, T* all) const {
    if (all == nullptr) return;
    T* to = head_.in_output(all, rows, width);
    for (Index row = 0, stride = head_.heads * width; row < rows.count; ++row, to += stride) {
      if (row < count) {
        store_scaled(from[row], factor, width, to);
      } else {
        std::fill_n(to, width, T{});
      }
    }
  }

  /// Computes the tile's biased scores. Hidden keys, and the last vector's spare lanes, get -inf.
  [[gnu::noinline]] void score(const Tile& tile, const Left& queries) const {
    multiply(queries, beside(p_.key_t, tile.key), {tile.rows, tile.columns}, p_.scores, false);
    if constexpr (!scales_keys) scale_rows(p_.scores, tile.rows, tile.columns);
    if (head_.args.bias.data != nullptr) add_bias(tile);
    for (Index i = 0; head_.has_gaps && i < tile.columns; ++i) {
      if (!head_.is_padded(tile.key + i)) continue;
      for (Index row = 0; row < tile.rows; ++row) p_.scores[row][i] = -math::infinity<C>;
    }

    static constexpr std::array<C, 16> counting{0, 1, 2,  3,  4,  5,  6,  7,
                                                8, 9, 10, 11, 12, 13, 14, 15};
    const Vector<C> lane = load_vector(counting.data());
    const Index columns = tile.columns;
    const CausalMask causal = head_.args.causal;
    const Index first_seen = causal.on ? tile.query + causal.offset + 1 - tile.key : columns;
    for (Index row = 0, rows = tile.rows; row < rows; ++row) {
      C* const s = p_.scores[row];
      const Index seen = std::clamp<Index>(first_seen + row, 0, columns);
      for (Index i = seen / n * n; i < columns; i += n) {
        const Vector<C> hidden = Vector<C>{} - math::infinity<C>;
        store_vector(lane < static_cast<C>(seen - i) ? load_vector(s + i) : hidden, s + i);
      }
      if (causal.window == 0) continue;
      std::fill_n(s, std::clamp<Index>(first_seen + row - causal.window, 0, columns),
                  -math::infinity<C>);
    }
  }

  void add_bias(const Tile& tile) const {
    const Index stride = head_.args.bias.layout.strides[3];
    for (Index row = 0; row < tile.rows; ++row) {
      const T* bias = head_.bias_at(head_.args.bias, tile.query + row, tile.key);
      C* s = p_.scores[row];
      if (stride == 1) {
        for_vectors<C>(tile.columns, [=](Index i, Index left) {
          store_vector(load_vector(s + i) + load_wide(bias + i, left), s + i);
        });
      } else {
        for (Index i = 0; i < tile.columns; ++i) s[i] += convert<C>(bias[i * stride]);
      }
    }
  }

  [[gnu::always_inline]] static Vector<C> exp(Vector<C> at_most_zero) {
    return map_lanes<C>([](C x) { return math::exp_of_negative(x); }, at_most_zero);
  }

  /// Calls `use(row, factors)`, where `factors(i)` gives dropout's for the vector at column i.
  template <class Use>
  [[gnu::always_inline]] void for_dropped_rows(const Tile& tile, const Use& use) const {
    const DropoutMask& mask = head_.args.dropout;
    RandomWords random;
    random.for_rows(
        mask.draw, head_.place_in_mask(tile), head_.mask_row_stride(), tile.rows, tile.columns,
        [&, threshold = mask.threshold, kept = static_cast<C>(mask.scale)](
            Index row, const std::uint32_t* words) {
          use(row, [=](Index i) { return dropout_factors(words + i, threshold, kept); });
        });
  }

  template <class Use>
  [[gnu::always_inline]] void for_rows(const Tile& tile, const Use& use) const {
    if (head_.args.dropout.drops()) return for_dropped_rows(tile, use);
    for (Index row = 0, rows = tile.rows; row < rows; ++row) {
      use(row, [](Index /*i*/) { return C{1}; });
    }
  }

  /// Turns scores into weights after dropout, and brings each row's peak and total up to date.
  /// Separate loops let the rows' latencies overlap.
  [[gnu::noinline, gnu::flatten]] void exponentiate(const Tile& tile, Softmax& softmax) const {
    const Panel<C> scores = p_.scores;
    const Index columns = tile.columns;
    const bool first = tile.first;
    for (Index row = 0, rows = tile.rows; row < rows; ++row) {
      // The peak is finite, so that a row of hidden keys never meets inf - inf.
      const C before = first ? std::numeric_limits<C>::lowest() : softmax.peak[row];
      softmax.peak[row] = largest_of(scores[row], columns, before);
      if (first) continue;
      const C decay = math::exp(before - softmax.peak[row]);
      softmax.total[row] *= decay;
      C* const sums = p_.sums[row];
      for (Index i = 0; i < head_.value_width; i += n) {
        store_vector(load_vector(sums + i) * decay, sums + i);
      }
    }
    for_rows(tile, [&, query = tile.query](Index row, const auto& factors) {
      if (first) fetch_.row(query + row);
      C* const s = scores[row];
      const C top = softmax.peak[row];
      Vector<C> total{};
      for (Index i = 0; i < columns; i += n) {
        const Vector<C> weight = exp(load_vector(s + i) - top);
        total += weight;
        store_vector(weight * factors(i), s + i);
      }
      softmax.total[row] = (first ? C{0} : softmax.total[row]) + spread_sum<C>(total)[0];
    });
  }

  void backward_queries(GemmRange rows, const T* output, const C* normalisers,
                        GemmOperand<T> output_grad, const AttentionGradients<T>& grads,
                        bool add) const {
    const Index width = head_.width;
    const Index value_width = head_.value_width;
    const GemmOperand<T> queries = head_.by_query(head_.args.query).from(rows.first, 0);
    const Left queries_left = left(queries, rows.count, width, p_.query_left);
    const Left grads_left = left(output_grad, rows.count, value_width, p_.output_grad_left);
    if (grads.key != nullptr) pack(queries, rows.count, width, p_.query);
    if (grads.value != nullptr) pack(output_grad, rows.count, value_width, p_.output_grad);

    std::array<C, tile_queries> along;  // each row's sum of probability times its gradient
    const GemmRange all_rows{head_.query_rows.first + rows.first, rows.count};
    const T* y = head_.in_output(output, all_rows, value_width);
    for (Index row = 0; row < rows.count; ++row, y += head_.heads * value_width) {
      Vector<C> sum{};
      for_vectors<C>(value_width, [&, dy = output_grad.from(row, 0).data](Index i, Index count) {
        sum += load_wide(y + i, count) * load_wide(dy + i, count);
      });
      along[row] = spread_sum<C>(sum)[0];
    }

    const GemmRange keys = head_.visible_keys(rows);
    for (Index key = keys.first; key < keys.end(); key += tile_keys) {
      const Tile tile{rows.first, rows.count, key, std::min(tile_keys, keys.end() - key),
                      key == keys.first};
      score(tile, queries_left);
      multiply(grads_left, beside(p_.value_t, key), {tile.rows, tile.columns}, p_.score_grads,
               false);
      differentiate(tile, normalisers + head_.normaliser(tile.query), along.data());
      if (grads.bias.data != nullptr) add_to_bias(tile, grads.bias);

      const auto onto_keys = [&](Panel<C> weights, Panel<Word> b, Index columns, Panel<C> target) {
        multiply(left(weights.operand().transpose(), tile.columns, tile.rows, p_.weights), b,
                 {tile.columns, columns}, {target[key], target.leading_dimension}, add);
      };
      if (grads.value != nullptr) onto_keys(p_.scores, p_.output_grad, value_width, p_.value_grad);
      if (grads.key != nullptr) onto_keys(p_.score_grads, p_.query, width, p_.key_grad);
      if (grads.query == nullptr) continue;
      multiply(left(p_.score_grads.operand(), tile.rows, tile.columns, p_.weights),
               below(p_.key, key), {tile.rows, width}, p_.sums, !tile.first);
    }
    store_rows(p_.sums, keys.count > 0 ? rows.count : 0, scale(), all_rows, width, grads.query);
  }

  /// Leaves the tile's probabilities, after dropout, in `scores`. Turns their gradients, in
  /// `score_grads`, into those of the scores.
  [[gnu::noinline, gnu::flatten]] void differentiate(const Tile& tile, const C* normalisers,
                                                     const C* along) const {
    for_rows(tile, [=, this, scores = p_.scores, grads = p_.score_grads, columns = tile.columns,
                    query = tile.query, first = tile.first](Index row, const auto& factors) {
      if (first) fetch_.row(query + row);
      C* const s = scores[row];
      C* const ds = grads[row];
      const C top = normalisers[2 * row];
      const C inverse = normalisers[2 * row + 1];
      const C dot = along[row];
      for (Index i = 0; i < columns; i += n) {
        const Vector<C> probability = exp(load_vector(s + i) - top) * inverse;
        const auto kept = factors(i);
        store_vector(probability * (load_vector(ds + i) * kept - dot), ds + i);
        store_vector(probability * kept, s + i);
      }
    });
  }

  /// The scores of a tile that share an element of the bias are summed first, as one block.
  [[gnu::noinline]] void add_to_bias(const Tile& tile, const Strided<C>& bias_grad) const {
    const Index stride = bias_grad.layout.strides[3];
    const Index together = bias_grad.layout.strides[2] == 0 ? tile.rows : 1;
    for (Index row = 0; row < tile.rows; row += together) {
      const C* ds = p_.score_grads[row];
      std::array<C, tile_keys> sums;
      if (together > 1) {
        sums.fill(0);
        for (Index k = 0; k < together; ++k) {
          for_lanes(tile.columns, [&, from = p_.score_grads[k]](Index i) { sums[i] += from[i]; });
        }
        ds = sums.data();
      }
      C* db = head_.bias_at(bias_grad, tile.query + row, tile.key);
      if (stride == 0) {
        *db += sum_block<C>(tile.columns, [ds](Index i) { return ds[i]; });
      } else {
        for (Index i = 0; i < tile.columns; ++i) db[i * stride] += ds[i];
      }
    }
  }

  const AttentionHead<T>& head_;
  const NextHeadFetch& fetch_;
  Buffers p_;
  [[no_unique_address]] typename Kernel::Scope scope_;
};

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
