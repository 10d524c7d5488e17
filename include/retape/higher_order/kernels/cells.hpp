// Kernels that write, for one tile, the constants that a fused op never stores.
#pragma once

#include <cstdint>

#include "retape/core/kernel_arguments.hpp"
#include "retape/ops/pooling.hpp"

namespace retape::detail::higher {

/// Where a tile [batches, heads, rows, keys] lies among all of attention's scores. Queries and keys
/// are counted within their sequence.
struct ScoreTile {
  Index batch, batches;
  Index head, heads;
  Index query, rows;
  Index key, keys;

  AxisSplit grid() const { return {batches * heads, rows, keys}; }
};

/// Writes -inf where a query does not see a key, and 0 elsewhere.
template <Floating C>
struct WriteHiddenKeys {
  ScoreTile tile;
  CausalMask causal;
  const bool* padded;  ///< [batches, keys], or null
  C* out;

  template <int n>
  RETAPE_HOST_DEVICE void run(Index matrix, Index row, Index column) const {
    const Index first = causal.first_key(tile.query + row, tile.key + tile.keys) - tile.key;
    const Index end = causal.end_key(tile.query + row, tile.key + tile.keys) - tile.key;
    C* const to = out + (matrix * tile.rows + row) * tile.keys;
    const bool* const gaps = padded != nullptr ? padded + matrix / tile.heads * tile.keys : nullptr;
    for (Index key = column; key < column + n; ++key) {
      const bool hidden = key < first || key >= end || (gaps != nullptr && gaps[key]);
      to[key] = pick(hidden, -math::infinity<C>, C{0});
    }
  }
};

/// The dropout of all scores, which are [batch, heads, queries, keys].
struct ScoreDropout {
  DropoutMask mask;
  Index heads, queries, keys;
};

/// Writes 0 for a score that is dropped, and the mask's scale for one that is kept.
template <Floating C>
struct WriteDropoutFactors {
  ScoreTile tile;
  ScoreDropout all;
  C* out;

  template <int n>
  RETAPE_HOST_DEVICE void run(Index matrix, Index row, Index column) const {
    const Index head =
        (tile.batch + matrix / tile.heads) * all.heads + tile.head + matrix % tile.heads;
    const Index place = (head * all.queries + tile.query + row) * all.keys + tile.key + column;
    constexpr int blocks = (n + 2) / 4 + 1;
    std::uint32_t words[4 * blocks];  // NOLINT(*-avoid-c-arrays)
    for (Index k = 0; k < blocks; ++k) {
      const PhiloxBlock block = philox(all.mask.draw, static_cast<std::uint64_t>(place / 4 + k));
      words[4 * k] = block.a;
      words[4 * k + 1] = block.b;
      words[4 * k + 2] = block.c;
      words[4 * k + 3] = block.d;
    }
    C* const to = out + (matrix * tile.rows + row) * tile.keys + column;
    for (int i = 0; i < n; ++i) {
      to[i] =
          pick(words[place % 4 + i] >= all.mask.threshold, static_cast<C>(all.mask.scale), C{0});
    }
  }
};

/// Writes the factor that each log-probability has in its row's cross-entropy.
template <Floating C>
struct WriteLabelFactors {
  CrossEntropyArguments<C> loss;  ///< without logits
  C* out;

  template <int n>
  RETAPE_HOST_DEVICE void run(Index row, Index /*place*/, Index column) const {
    const Index label = loss.labels[row];
    const auto spread = static_cast<C>(loss.label_smoothing / static_cast<double>(loss.rows.width));
    const auto own = static_cast<C>(1 - loss.label_smoothing);
    for (Index k = column; k < column + n; ++k) {
      const C factor = -(spread + pick(k == label, own, C{0})) * loss.class_weight(k);
      out[row * loss.rows.width + k] = pick(label == loss.ignore_index, C{0}, factor);
    }
  }
};

/// Takes from each window of a max pooling the element at the place that won it.
template <Floating C>
struct TakeWinners {
  PoolWindows windows;
  const C* from;
  const std::int32_t* winners;
  C* to;

  template <int n>
  RETAPE_HOST_DEVICE void run(Index line, Index column, Index inner) const {
    const PoolAxis& down = windows.down;
    const PoolAxis& across = windows.across;
    for (Index i = inner; i < inner + n; ++i) {
      const Index at = (line * across.outputs + column) * windows.depth + i;
      const Index y = down.start(line % down.outputs) + winners[at] / across.kernel;
      const Index x = across.start(column) + winners[at] % across.kernel;
      to[at] =
          from[((line / down.outputs * down.inputs + y) * across.inputs + x) * windows.depth + i];
    }
  }
};

}  // namespace retape::detail::higher
