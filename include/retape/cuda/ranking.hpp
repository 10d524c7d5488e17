// Launches the kernels that sort and that find extremes.
#pragma once

#include <utility>

#include "retape/cuda/copy.hpp"
#include "retape/kernels/ranking.cuh"

namespace retape::detail::gpu {

/// The positions that sort each line of [outer, size, inner], as [outer, inner, size].
class SortedLines {
 public:
  template <class T>
  SortedLines(AxisSplit split, bool largest, const T* x)
      : count_(split.outer * split.size * split.inner),
        memory_(split.size > kernels::first_run_length ? 2 * count_ : count_) {
    const kernels::LineOrder<T> order{split, largest, x};
    launch_each("sort", count_, kernels::SortRuns<T>{order, sorted_});
    Index* spare = sorted_ + count_;
    for (Index length = kernels::first_run_length; length < split.size; length *= 2) {
      launch_each("sort", count_, kernels::MergeRuns<T>{order, length, sorted_, spare});
      std::swap(sorted_, spare);
    }
  }

  const Index* data() const { return sorted_; }

 private:
  Index count_;
  Scratch<Index> memory_;
  Index* sorted_ = memory_.data();
};

struct Ranking {
  template <class T>
  static void rank(AxisSplit split, Index count, bool largest, const T* x, Index* out) {
    if (count == 1) {
      return launch("rank", kernels::find_best<T>,
                    threads_per_row(split.outer * split.inner, split.size, 16), {split, largest, x},
                    out);
    }
    const SortedLines sorted(split, largest, x);
    const Layout best = Layout::contiguous({split.outer, split.inner, split.size})
                            .sliced(2, 0, count)
                            .permuted({0, 2, 1});
    Copying::copy(Strided<const Index>{sorted.data(), best},
                  Strided<Index>{out, Layout::contiguous(best.shape)});
  }
};

}  // namespace retape::detail::gpu
