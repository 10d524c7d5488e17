// Gathers and scatters along the middle axis of [outer, size, inner]. Threads split the other two
// axes, so repeated indices are applied in order.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>

#include "retape/core/download.hpp"
#include "retape/core/dtype.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu {

template <class Pair>
void for_each_pair(AxisSplit split, Index count, const Index* indices, const Pair& pair) {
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

struct Indexing {
  static void check_indices(const Index* indices, Index count, Index limit,
                            std::optional<Index> ignored, const std::function<void(Index)>& refuse);
  static void undo_after_bad_index(const void* /*old*/, void* /*updated*/, std::size_t /*bytes*/) {}
  static Download share_checks(int /*rank*/, int /*ranks*/, const GatherOnDevice& /*gather*/) {
    return {};
  }

  template <class T>
  static void gather(AxisSplit split, Index count, const T* x, const Index* indices, T* out) {
    for_each_pair(split, count, indices, [=](Index at, Index place) { out[at] = x[place]; });
  }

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

  template <class T>
  static void select_rows(AxisSplit split, Index count, const T* x, const Index* indices, T* out) {
    parallel_for(split.outer * count, split.inner, [=](Index row) {
      std::copy_n(x + (row / count * split.size + indices[row % count]) * split.inner, split.inner,
                  out + row * split.inner);
    });
  }

  template <class T>
  static void add_rows(AxisSplit split, Index count, const T* source, const Index* indices,
                       std::optional<Index> skipped, Wide<T>* out);
};

}  // namespace retape::detail::cpu

#ifndef RETAPE_COMPILED
#include "retape/cpu/indexing.ipp"
#endif
