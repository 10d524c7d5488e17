// Gathers, scatters and rankings along the middle axis of [outer, size, inner]. Threads split the
// other two axes, so repeated indices are applied in order.
#pragma once

#include <algorithm>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "retape/core/dtype.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu {

struct Indexing {
  /// Calls `refuse`, which throws, with the first index outside [0, limit) that is not `ignored`.
  static void check_indices(const Index* indices, Index count, Index limit,
                            std::optional<Index> ignored,
                            const std::function<void(Index)>& refuse) {
    if (rehearsing()) return;
    for (Index i = 0; i < count; ++i) {
      if ((indices[i] < 0 || indices[i] >= limit) && indices[i] != ignored) refuse(indices[i]);
    }
  }

  /// Throws what `check_indices` has put off: here nothing.
  static void settle_checks() {}

  /// out[o, j, i] = x[o, indices[o, j, i], i], for j below `count`.
  template <class T>
  static void gather(AxisSplit split, Index count, const T* x, const Index* indices, T* out) {
    for_each_pair(split, count, indices, [=](Index at, Index place) { out[at] = x[place]; });
  }

  /// out[o, indices[o, j, i], i] = source[o, j, i], or += .
  template <bool add, class T, class Out>
  static void scatter(AxisSplit split, Index count, const T* source, const Index* indices,
                      Out* out) {
    for_each_pair(split, count, indices, [=](Index at, Index place) {
      if constexpr (add) {
        out[place] += convert<Out>(source[at]);
      } else {
        out[place] = source[at];
      }
    });
  }

  /// out[o, j, :] = x[o, indices[j], :]
  template <class T>
  static void select_rows(AxisSplit split, Index count, const T* x, const Index* indices, T* out) {
    parallel_for(split.outer * count, split.inner, [=](Index row) {
      std::copy_n(x + (row / count * split.size + indices[row % count]) * split.inner, split.inner,
                  out + row * split.inner);
    });
  }

  /// out[o, indices[j], :] += source[o, j, :], unless the index is `skipped`.
  template <class T>
  static void add_rows(AxisSplit split, Index count, const T* source, const Index* indices,
                       std::optional<Index> skipped, Wide<T>* out) {
    constexpr Index strip = 4 * lanes;
    const Index strips = ceil_div(split.inner, strip);
    parallel_for(split.outer * strips, count * strip, [=](Index task) {
      const Index outer = task / strips;
      const Index column = task % strips * strip;
      for (Index j = 0; j < count; ++j) {
        if (indices[j] == skipped) continue;
        const T* from = source + (outer * count + j) * split.inner + column;
        Wide<T>* to = out + (outer * split.size + indices[j]) * split.inner + column;
        for_lanes(std::min(strip, split.inner - column),
                  [=](Index i) { to[i] += convert<Wide<T>>(from[i]); });
      }
    });
  }

  /// The positions of the `count` largest or smallest, best first. NaN counts as largest, and of
  /// equals the first wins.
  template <class T>
  static void rank(AxisSplit split, Index count, bool largest, const T* x, Index* out) {
    parallel_for(split.outer * split.inner, split.size, [=](Index line) {
      const Index outer = line / split.inner;
      const Index inner = line % split.inner;
      thread_local std::vector<Index> order;
      order.resize(static_cast<std::size_t>(split.size));
      order_line(x + outer * split.size * split.inner + inner, split.inner, count, largest, order);
      for (Index j = 0; j < count; ++j) out[(outer * count + j) * split.inner + inner] = order[j];
    });
  }

 private:
  template <class Pair>
  static void for_each_pair(AxisSplit split, Index count, const Index* indices, const Pair& pair) {
    constexpr Index strip = 4 * lanes;
    const Index strips = ceil_div(split.inner, strip);
    parallel_for(split.outer * strips, count * std::min(strip, split.inner), [=](Index task) {
      const Index outer = task / strips;
      const Index first = task % strips * strip;
      for (Index j = 0; j < count; ++j) {
        for (Index i = first; i < std::min(first + strip, split.inner); ++i) {
          const Index at = (outer * count + j) * split.inner + i;
          pair(at, (outer * split.size + indices[at]) * split.inner + i);
        }
      }
    });
  }

  template <class T>
  [[gnu::noinline]] static void order_line(const T* values, Index stride, Index count, bool largest,
                                           std::vector<Index>& order) {
    const auto above = [=](Index a, Index b) {
      const auto first = convert<Wide<T>>(values[a * stride]);
      const auto second = convert<Wide<T>>(values[b * stride]);
      return first > second || (is_nan(first) && !is_nan(second));
    };
    std::iota(order.begin(), order.end(), Index{0});
    std::partial_sort(order.begin(), order.begin() + count, order.end(), [&](Index a, Index b) {
      if (above(a, b)) return largest;
      return above(b, a) ? !largest : a < b;
    });
  }
};

}  // namespace retape::detail::cpu
