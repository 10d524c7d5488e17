// Launches the kernels of reductions and running sums.
#pragma once

#include <algorithm>
#include <bit>

#include "retape/cuda/launch.hpp"
#include "retape/cuda/memory.hpp"
#include "retape/kernels/reduction.cuh"

namespace retape::detail::gpu {

struct Reductions {
  template <Fold kind, class T, class C>
  static void fold(AxisSplit split, const T* x, C* out) {
    if (split.outer * split.inner == 0) return;
    if (split.inner == 1 && split.size >= warp_size) return fold_rows<kind>(split, x, out);
    with_lanes<T>(split.inner % lanes<T> == 0 && aligned(x, out),
                  [&]<int n>() { fold_columns<kind, n>(split, x, out); });
  }

  template <class T, class Out>
  static void cumulative_sum(AxisSplit split, bool reverse, const T* x, Out* out) {
    const kernels::CumulativeSum<T, Out> task{split, reverse, x, out};
    if (split.inner != 1) return launch_each("cumsum", split.outer * split.inner, task);
    launch("cumsum", kernels::cumulative_sum_rows<T, Out>, warp_per_row(split.outer), task);
  }

 private:
  static constexpr Index terms_per_thread = 8;
  static constexpr Index ticket_count = 1024;

  /// Every launch leaves them at zero, and all launches are in one stream, so they can share them.
  static unsigned* tickets() {
    static unsigned* const zeros = [] {
      constexpr std::size_t bytes = ticket_count * sizeof(unsigned);
      void* memory = nullptr;
      check(cudaMallocAsync(&memory, bytes, cuda::stream()), "cudaMallocAsync");
      check(cudaMemsetAsync(memory, 0, bytes, cuda::stream()), "cudaMemsetAsync");
      return static_cast<unsigned*>(memory);
    }();
    return zeros;
  }

  template <Fold kind, class T, class C>
  static void fold_rows(AxisSplit split, const T* x, C* out) {
    const Index length = std::min(split.size, terms_per_thread * block_size * lanes<T>);
    const kernels::Pieces pieces{ceil_div(split.size, length), length};
    in_pieces<kind>(split, pieces, out, [&](C* target) {
      launch("fold", kernels::fold_rows<kind, T, C>,
             threads_per_row(split.outer * pieces.count, length / lanes<T>, terms_per_thread),
             split, pieces, aligned(x), x, target);
    });
  }

  template <Fold kind, int n, class T, class C>
  static void fold_columns(AxisSplit split, const T* x, C* out) {
    const Index lines = split.outer * split.inner / n;
    const Index rows = std::min(power_of_two(split.size / terms_per_thread),
                                block_size / std::min<Index>(power_of_two(lines), warp_size));
    const Index threads = std::min(block_size / rows, power_of_two(lines));
    const Index blocks = ceil_div(lines, threads);
    // Enough pieces to fill the GPU, and so short that their rounding errors stay small.
    const Index filling = ceil_div(split.size, ceil_div(4 * cuda::multiprocessor_count(), blocks));
    const Index length = std::max(std::clamp(filling, rows * terms_per_thread, rows * 256),
                                  ceil_div(split.size, 65535));
    const kernels::Pieces pieces{std::max<Index>(ceil_div(split.size, length), 1), length};
    const auto fold_pieces = [&](C* partial, unsigned* own_tickets) {
      launch("fold", kernels::fold_columns<kind, n, T, C>,
             {blocks, threads, rows, static_cast<std::size_t>(threads * rows) * n * sizeof(C),
              pieces.count},
             split, pieces, x, partial, own_tickets, out);
    };
    if (pieces.count == 1 || pieces.count > rows * 256 || blocks > ticket_count) {
      return in_pieces<kind>(split, pieces, out, [&](C* target) { fold_pieces(target, nullptr); });
    }
    const Scratch<C> partial(split.outer * pieces.count * split.inner);
    fold_pieces(partial.data(), tickets());
  }

  template <Fold kind, class C, class FoldPieces>
  static void in_pieces(AxisSplit split, kernels::Pieces pieces, C* out,
                        const FoldPieces& fold_pieces) {
    if (pieces.count == 1) return fold_pieces(out);
    const Scratch<C> partial(split.outer * pieces.count * split.inner);
    fold_pieces(partial.data());
    fold<kind, C, C>({split.outer, pieces.count, split.inner}, partial.data(), out);
  }

  static Index power_of_two(Index at_least) {
    return static_cast<Index>(std::bit_ceil(static_cast<std::uint64_t>(at_least)));
  }
};

}  // namespace retape::detail::gpu
