// Rankings along the middle axis of [outer, size, inner]. They work in the result's memory, so
// what they need does not grow with the input.
#pragma once

#include <algorithm>
#include <numeric>

#include "retape/core/instances.hpp"
#include "retape/cpu/copy.hpp"

namespace retape::detail::cpu {

template <class T>
[[gnu::noinline]] void rank_line(const T* values, AxisSplit split, Index count, bool largest,
                                 Index* best) {
  const auto above = [values, stride = split.inner](Index a, Index b) {
    const auto first = convert<Wide<T>>(values[a * stride]);
    const auto second = convert<Wide<T>>(values[b * stride]);
    return first > second || (is_nan(first) && !is_nan(second));
  };
  const auto before = [=](Index a, Index b) {
    if (above(a, b)) return largest;
    return above(b, a) ? !largest : a < b;
  };
  // The heap holds the best so far, with the worst of them on top.
  Index* const end = best + count;
  std::iota(best, end, Index{0});
  if (count < split.size) std::make_heap(best, end, before);
  for (Index next = count; next < split.size; ++next) {
    if (!before(next, *best)) continue;
    std::pop_heap(best, end, before);
    end[-1] = next;
    std::push_heap(best, end, before);
  }
  std::sort(best, end, before);
}

/// `out` is [outer, inner, count].
template <class T>
void rank_lines(AxisSplit split, Index count, bool largest, const T* x, Index* out) {
  parallel_for(split.outer * split.inner, split.size, [=](Index line) {
    const T* values = x + line / split.inner * split.size * split.inner + line % split.inner;
    rank_line(values, split, count, largest, out + line * count);
  });
}

struct Ranking {
  template <class T>
  static void rank(AxisSplit split, Index count, bool largest, const T* x, Index* out);
};

template <class T>
void Ranking::rank(AxisSplit split, Index count, bool largest, const T* x, Index* out) {
  if (count == 0) return;
  if (count == 1 || split.inner == 1) return rank_lines(split, count, largest, x, out);
  const Layout by_line = Layout::contiguous({split.outer, split.inner, count});
  const Scratch<Index> lines(by_line.shape.numel());
  rank_lines(split, count, largest, x, lines.data());
  const Layout result = by_line.permuted({0, 2, 1});
  Copying::copy(Strided<const Index>{lines.data(), result},
                Strided<Index>{out, Layout::contiguous(result.shape)});
}

// retape::compiled holds these instances. A file that needs another compiles it itself.
#define RETAPE_RANKING_KERNELS(MARK) \
  MARK(Ranking::rank<float>)         \
  MARK(Ranking::rank<bf16>)

#ifdef RETAPE_COMPILED
RETAPE_RANKING_KERNELS(RETAPE_EXTERN)
#endif

}  // namespace retape::detail::cpu
