// Folds along the middle axis of [outer, size, inner]. Long axes are folded in blocks of a fixed
// size, which bounds the rounding error and makes the result independent of the thread count.
#pragma once

#include <algorithm>

#include "retape/core/fold.hpp"
#include "retape/core/instances.hpp"
#include "retape/core/kernel_arguments.hpp"
#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu {

template <Fold kind, class C, class T>
C fold_row(const T* row, Index count) {
  return fold_lanes(
      count, Folder<kind, C>::identity, [row](Index i) { return convert<C>(row[i]); },
      Folder<kind, C>{});
}

template <Fold kind, class T, class C>
void fold_blocks(AxisSplit split, Index block, Index blocks, const T* x, C* out) {
  const Index inner = split.inner;
  const Index strips = ceil_div(inner, chunk_size);
  const Index work = std::min(block, split.size) * std::min(inner, chunk_size);
  parallel_for(split.outer * blocks * strips, work, [=](Index task) {
    const Index piece = task / strips;
    const Index column = task % strips * chunk_size;
    const Index first = piece % blocks * block;
    const Index rows = std::min(block, split.size - first);
    const T* from = x + (piece / blocks * split.size + first) * inner + column;
    C* to = out + piece * inner + column;
    if (inner == 1) {
      *to = fold_row<kind, C>(from, rows);
      return;
    }
    const Index width = std::min(chunk_size, inner - column);
    std::fill_n(to, width, Folder<kind, C>::identity);
    for (Index row = 0; row < rows; ++row, from += inner) {
      for_lanes(width, [=](Index i) { to[i] = Folder<kind, C>{}(to[i], convert<C>(from[i])); });
    }
  });
}

struct Reductions {
  template <Fold kind, class T, class C>
  static void fold(AxisSplit split, const T* x, C* out);

  template <class T, class Out>
  static void cumulative_sum(AxisSplit split, bool reverse, const T* x, Out* out) {
    using Total = std::conditional_t<Floating<T>, double, Index>;
    parallel_for(split.outer * split.inner, split.size, [=](Index line) {
      const Index start = line / split.inner * split.size * split.inner + line % split.inner;
      Total total = 0;
      for (Index step = 0; step < split.size; ++step) {
        const Index at = start + (reverse ? split.size - 1 - step : step) * split.inner;
        total += convert<Total>(x[at]);
        out[at] = convert<Out>(total);
      }
    });
  }
};

template <Fold kind, class T, class C>
void Reductions::fold(AxisSplit split, const T* x, C* out) {
  const Index block = split.inner == 1 ? longest_plain_sum : 128;
  const Index blocks = ceil_div(split.size, block);
  if (blocks <= 1) return fold_blocks<kind>(split, block, 1, x, out);
  const Scratch<C> partial(split.outer * blocks * split.inner);
  fold_blocks<kind>(split, block, blocks, x, partial.data());
  fold<kind, C, C>({split.outer, blocks, split.inner}, partial.data(), out);
}

// retape::compiled holds these instances. A file that needs another compiles it itself.
// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define RETAPE_SUM_OF(MARK, T) MARK(Reductions::fold<Fold::sum, T, Wide<T>>)
// NOLINTEND(bugprone-macro-parentheses)
#define RETAPE_REDUCTION_KERNELS(MARK)           \
  RETAPE_FOR_FLOATING_TYPES(RETAPE_SUM_OF, MARK) \
  MARK(Reductions::fold<Fold::sum, bool, Index>) \
  MARK(Reductions::fold<Fold::max, float, float>)

#ifdef RETAPE_COMPILED
RETAPE_REDUCTION_KERNELS(RETAPE_EXTERN)
#endif

}  // namespace retape::detail::cpu
