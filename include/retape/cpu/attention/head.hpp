// What attention's forward and backward share: one head's matrices, packed and padded with zeros,
// and the scores of one tile. Memory is linear in the lengths.
#pragma once

#include <algorithm>

#include "retape/core/kernel_arguments.hpp"
#include "retape/core/math.hpp"
#include "retape/cpu/attention/prefetch.hpp"
#include "retape/cpu/gemm/panel.hpp"
#include "retape/cpu/gemm/tile_product.hpp"
#include "retape/cpu/random_words.hpp"

namespace retape::detail::cpu {

inline constexpr Index tile_queries = 2 * tile_row_multiple;
inline constexpr Index tile_keys = 256;

/// Queries [query, query + rows) against keys [key, key + columns).
struct Tile {
  Index query;
  Index rows;
  Index key;
  Index columns;

  Index padded_columns() const { return round_up(columns, lanes); }
};

template <class T>
class AttentionHead {
  using C = Wide<T>;

 public:
  AttentionHead(const AttentionArguments<T>& arguments, const NextHeadFetch<T>& next_head,
                Index batch_index, Index head_index)
      : args(arguments), fetch(next_head), batch(batch_index), head(head_index) {}

  const AttentionArguments<T>& args;
  const NextHeadFetch<T>& fetch;
  Index batch;
  Index head;
  Index heads = args.query.layout.shape[2];
  Index queries = args.query.layout.shape[1];
  Index keys = args.key.layout.shape[1];
  Index width = args.query.layout.shape[3];
  Index value_width = args.value.layout.shape[3];

  /// This head's row `query` among those of [batch, heads, queries].
  Index flat_row(Index query) const { return (batch * heads + head) * queries + query; }

  /// This head's row in a contiguous [batch, length, heads, columns].
  template <class U>
  U* row_of(U* data, Index length, Index columns, Index row) const {
    return data + ((batch * length + row) * heads + head) * columns;
  }

  /// Where this head's [queries, keys] part of a bias or its gradient has `query` meet `key`.
  template <class U>
  U* bias_at(const Strided<U>& bias, Index query, Index key) const {
    const Strides& strides = bias.layout.strides;
    return bias.data + bias.layout.offset + batch * strides[0] + head * strides[1] +
           query * strides[2] + key * strides[3];
  }

  /// Keys beyond this are hidden from all of the tile's queries.
  Index visible_keys(Index query_end) const {
    return args.causal ? std::min(keys, query_end) : keys;
  }

  /// Padded keys are left as zeros, so that not even a NaN in them has any effect.
  [[gnu::noinline, gnu::flatten]] void pack(const Strided<const T>& source, bool of_keys, C factor,
                                            Panel<C>& panel) const {
    const auto& [shape, strides, offset] = source.layout;
    const Index length = shape[1];
    const Index columns = shape[3];
    const Index stride = strides[3];
    if (columns % lanes == 0) {
      panel.resize(length, columns);
    } else {
      panel.reset(length, columns);
    }
    const T* first = source.data + offset + batch * strides[0] + head * strides[2];
    for (Index row = 0, row_stride = strides[1]; row < length; ++row) {
      const T* from = first + row * row_stride;
      C* to = panel[row];
      if (stride == 1) {
        for_lanes(columns, [=](Index i) { to[i] = convert<C>(from[i]) * factor; });
      } else {
        for (Index i = 0; i < columns; ++i) to[i] = convert<C>(from[i * stride]) * factor;
      }
    }
    for (Index key = of_keys ? first_padded_ : length; key < length; ++key) {
      if (is_padded(key)) std::fill_n(panel[key], columns, C{0});
    }
  }

  /// Packs keys or values into `packed`, and their transpose into `panel`.
  void pack_transposed(const Strided<const T>& source, Panel<C>& packed, Panel<C>& panel) const {
    const Index padded_keys = round_up(keys, lanes);
    packed.resize(padded_keys, source.layout.shape[3]);
    pack(source, true, 1, packed);
    std::fill(packed[keys], packed[padded_keys], C{0});
    panel.resize(packed.columns(), keys);
    transpose(packed[0], packed.leading_dimension(), padded_keys, packed.columns(), panel[0],
              panel.leading_dimension());
  }

  /// Writes one row with 0 for each key that counts, and -inf for padding of either kind.
  void pack_key_mask(Panel<C>& mask) const {
    mask.resize(1, keys);
    for_whole_blocks(mask.columns(), [to = mask[0], count = keys](Index key) {
      to[key] = pick(key < count, C{0}, -math::infinity<C>);
    });
    for (Index key = first_padded_; key < keys; ++key) {
      if (is_padded(key)) mask[0][key] = -math::infinity<C>;
    }
  }

  /// Computes the tile's masked and biased scores from scaled queries and transposed keys.
  [[gnu::noinline, gnu::flatten]] void score(const Tile& tile, const Panel<C>& query,
                                             const Panel<C>& key_t, const Panel<C>& key_mask,
                                             Panel<C>& scores) const {
    TileProduct<C>{query[tile.query],
                   query.leading_dimension(),
                   1,
                   key_t[0] + tile.key,
                   key_t.leading_dimension(),
                   scores[0],
                   scores.leading_dimension(),
                   width}
        .run(tile.rows, tile.padded_columns());

    for (Index row = 0; args.bias.data != nullptr && row < tile.rows; ++row) {
      const T* bias = bias_at(args.bias, tile.query + row, tile.key);
      const Index stride = args.bias.layout.strides[3];
      C* s = scores[row];
      if (stride == 1) {
        for_lanes(tile.columns, [=](Index i) { s[i] += convert<C>(bias[i]); });
      } else {
        for (Index i = 0; i < tile.columns; ++i) s[i] += convert<C>(bias[i * stride]);
      }
    }
    const Index unmasked =
        std::clamp<Index>(first_padded_ - tile.key, 0, tile.columns) / lanes * lanes;
    const Index masked = tile.padded_columns() - unmasked;
    const C* mask = key_mask[0] + tile.key + unmasked;
    for (Index row = 0; masked > 0 && row < tile.rows; ++row) {
      for_whole_blocks(masked, [s = scores[row] + unmasked, mask](Index i) {
        s[i] = pick(mask[i] < 0, mask[i], s[i]);
      });
    }
    for (Index row = 0; args.causal && row < tile.rows; ++row) {
      const Index seen = std::clamp<Index>(tile.query + row + 1 - tile.key, 0, tile.columns);
      std::fill(scores[row] + seen, scores[row] + tile.padded_columns(), -math::infinity<C>);
    }
  }

  Index place_in_mask(const Tile& tile, Index row) const {
    return flat_row(tile.query + row) * keys + tile.key;
  }

  void drop(const Tile& tile, Index row, C* values) const {
    apply_dropout(args.dropout, place_in_mask(tile, row), tile.padded_columns(), values, values);
  }

 private:
  bool is_padded(Index key) const {
    const Index* strides = args.padded.layout.strides.begin();
    return args.padded.data[args.padded.layout.offset + batch * strides[0] + key * strides[1]];
  }

  Index count_leading_keys() const {
    Index key = args.padded.data != nullptr ? 0 : keys;
    while (key < keys && !is_padded(key)) ++key;
    return key;
  }

  Index first_padded_ = count_leading_keys();
};

}  // namespace retape::detail::cpu
