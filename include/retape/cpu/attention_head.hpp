// What attention's forward and backward share: one head's matrices, packed and padded with zeros,
// and the scores of one tile. Memory is linear in the lengths.
#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "retape/core/kernel_arguments.hpp"
#include "retape/core/math.hpp"
#include "retape/cpu/random.hpp"
#include "retape/cpu/tile_product.hpp"

namespace retape::detail::cpu {

inline constexpr Index tile_queries = 32;
inline constexpr Index tile_keys = 256;

/// A row-major matrix whose sides are padded to multiples of `lanes`. It keeps its memory when
/// resized, so that each thread allocates only when the shapes grow.
template <class C>
class Panel {
 public:
  void resize(Index rows, Index columns) {
    // An odd number of cache lines per row keeps a column's elements in different cache sets.
    columns_ = round_up(columns, lanes);
    pitch_ = columns_ > 4 * lanes ? columns_ | lanes : columns_;
    count_ = round_up(rows, lanes) * pitch_;
    if (std::ssize(memory_) < count_ + lanes)
      memory_.resize(static_cast<std::size_t>(count_ + lanes));
    void* start = memory_.data();
    std::size_t space = memory_.size() * sizeof(C);
    data_ = static_cast<C*>(std::align(64, 0, start, space));
  }

  void reset(Index rows, Index columns) {
    resize(rows, columns);
    std::fill_n(data_, count_, C{0});
  }

  C* operator[](Index row) const { return data_ + row * pitch_; }
  Index pitch() const { return pitch_; }
  Index columns() const { return columns_; }

 private:
  std::vector<C> memory_;
  C* data_ = nullptr;
  Index columns_ = 0;
  Index pitch_ = 0;
  Index count_ = 0;
};

/// Queries [query, query + rows) against keys [key, key + columns).
struct Tile {
  Index query;
  Index rows;
  Index key;
  Index columns;

  Index padded_rows() const { return round_up(rows, tile_row_multiple); }
  Index padded_columns() const { return round_up(columns, lanes); }
};

template <class T>
class AttentionHead {
  using C = Wide<T>;

 public:
  AttentionHead(const AttentionArguments<T>& arguments, Index batch_index, Index head_index)
      : args(arguments), batch(batch_index), head(head_index) {}

  const AttentionArguments<T>& args;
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
  template <bool transposed = false>
  void pack(const Strided<const T>& source, bool of_keys, C factor, Panel<C>& panel) const {
    const auto& [shape, strides, offset] = source.layout;
    const Index length = shape[1];
    const Index columns = shape[3];
    const Index stride = strides[3];
    panel.reset(transposed ? columns : length, transposed ? length : columns);
    const T* first = source.data + offset + batch * strides[0] + head * strides[2];
    for (Index row = 0, row_stride = strides[1]; row < length; ++row) {
      if (of_keys && is_padded(row)) continue;
      const T* from = first + row * row_stride;
      if (!transposed && stride == 1) {
        for_lanes(columns, [=, to = panel[row]](Index i) { to[i] = convert<C>(from[i]) * factor; });
        continue;
      }
      C* to = transposed ? panel[0] + row : panel[row];
      const Index step = transposed ? panel.pitch() : 1;
      for (Index i = 0; i < columns; ++i) to[i * step] = convert<C>(from[i * stride]) * factor;
    }
  }

  /// One row with 0 for each key that counts, and -inf for padding of either kind.
  void pack_key_mask(Panel<C>& mask) const {
    mask.resize(1, keys);
    for (Index key = 0; key < mask.columns(); ++key) {
      mask[0][key] = key >= keys || is_padded(key) ? -math::infinity<C> : C{0};
    }
  }

  /// The tile's masked and biased scores, from scaled queries and transposed keys.
  void score(const Tile& tile, const Panel<C>& query, const Panel<C>& key_t,
             const Panel<C>& key_mask, Panel<C>& scores) const {
    TileProduct<C>{query[tile.query],   query.pitch(), 1,
                   key_t[0] + tile.key, key_t.pitch(), scores[0],
                   scores.pitch(),      width,         false}
        .run(tile.padded_rows(), tile.padded_columns());

    const C* mask = key_mask[0] + tile.key;
    const Index first_masked = args.padded.data != nullptr ? 0 : tile.columns / lanes * lanes;
    for (Index row = 0; row < tile.rows; ++row) {
      C* s = scores[row];
      if (args.bias.data != nullptr) {
        const T* bias = bias_at(args.bias, tile.query + row, tile.key);
        const Index stride = args.bias.layout.strides[3];
        for (Index i = 0; i < tile.columns; ++i) s[i] += convert<C>(bias[i * stride]);
      }
      for_whole_blocks(tile.padded_columns() - first_masked,
                       [s = s + first_masked, mask = mask + first_masked](Index i) {
                         s[i] = pick(mask[i] < 0, mask[i], s[i]);
                       });
      if (args.causal) {
        const Index seen = std::clamp<Index>(tile.query + row + 1 - tile.key, 0, tile.columns);
        std::fill(s + seen, s + tile.padded_columns(), -math::infinity<C>);
      }
    }
  }

  void drop(const Tile& tile, Index row, C* values) const {
    apply_dropout(args.dropout, flat_row(tile.query + row) * keys + tile.key, tile.columns, values,
                  values);
  }

 private:
  bool is_padded(Index key) const {
    const Layout& layout = args.padded.layout;
    return args.padded.data != nullptr &&
           args.padded.data[layout.offset + batch * layout.strides[0] + key * layout.strides[1]];
  }
};

}  // namespace retape::detail::cpu
