// Chooses the routine that multiplies two matrices. Each uses every thread, or one when it is
// called from a loop that has several.
#pragma once

#include <algorithm>
#include <array>
#include <optional>

#include "retape/cpu/copy.hpp"
#include "retape/cpu/gemm/blocked.hpp"
#include "retape/cpu/gemm/few_rows.hpp"
#include "retape/cpu/gemm/library_kernel.hpp"
#include "retape/cpu/gemm/split_floats.hpp"
#include "retape/cpu/gemm/units.hpp"

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// An optional bias in the wide type.
template <class T>
class WideRow {
 public:
  WideRow(const T* row, Index width) {
    if constexpr (Half<T>) {
      if (row == nullptr) return;
      const Layout layout = Layout::contiguous({width});
      data_ = copy_.emplace(width).data();
      Copying::copy(Strided<const T>{row, layout}, Strided<float>{copy_->data(), layout});
    } else {
      data_ = row;
    }
  }

  const Wide<T>* data() const { return data_; }

 private:
  const Wide<T>* data_ = nullptr;
  std::optional<Scratch<Wide<T>>> copy_;
};

#if defined(RETAPE_HAS_NEON)
using FloatKernel = VectorKernel<float>;
using DoubleKernel = VectorKernel<double>;
#elif defined(RETAPE_USE_ONEDNN) && !defined(__FMA__) && !defined(__AVX512F__)
using FloatKernel = LibraryKernel<float>;
using DoubleKernel = LibraryKernel<double>;
#else
using FloatKernel = VectorKernel<float>;
using DoubleKernel = LibraryKernel<double>;
#endif

template <class T, class Use>
auto with_gemm_kernel(const Use& use) {
  using Widening = std::conditional_t<std::same_as<T, double>, DoubleKernel, FloatKernel>;
  return with_kernel<T, Widening>(use);
}

/// Needs no scratch, so a task may call it.
template <class T, class Out>
[[gnu::noinline]] void gemm_whole_depth(const GemmArguments<T, Out>& args) {
  if (has_few_rows(args)) return few_rows_gemm(args);
#ifdef RETAPE_HAS_AMX
  if constexpr (std::same_as<T, float>) {
    if (SplitKernel::suits(args)) return blocked_gemm<SplitKernel>(args);
  }
#endif
  with_gemm_kernel<T>([&]<class Kernel>(Kernel) { blocked_gemm<Kernel>(args); });
}

/// A small result, such as a narrow layer's gradient, has too few blocks to share among threads. So
/// its depth is cut into this many pieces. The result is less than 2 if the depth is not cut.
template <class T, class Out>
Index depth_pieces_of(const GemmArguments<T, Out>& args) {
  constexpr Index small_area = 16384;
  constexpr Index piece_depth = 256;
  const GemmPart<T, Out>& part = args.parts[0];
  if (args.parts.size() > 1 || args.rows * part.columns > small_area) return 0;
  if (has_few_rows(args) && part.b.transposed && part.columns > 4 * lanes) return 0;
  return std::min<Index>(args.depth / piece_depth, 16) / 2 * 2;
}

template <class T, class Out>
[[gnu::noinline]] void gemm_in_pieces(const GemmArguments<T, Out>& args, Index pieces) {
  using C = Wide<T>;
  const GemmPart<T, Out>& whole = args.parts[0];
  const Index area = args.rows * whole.columns;
  const Index each = round_up(area + args.rows, lanes);  // the row sums follow the result
  const Scratch<C> memory(pieces * each);
  C* const sums = memory.data();
  parallel_for(pieces, area * ceil_div(args.depth / pieces, lanes), [&](Index piece) {
    const Index first = args.depth * piece / pieces;
    const GemmPart<T, C> part{whole.b.from(first, 0), whole.columns, sums + piece * each};
    gemm_whole_depth<T, C>({.rows = args.rows,
                            .depth = args.depth * (piece + 1) / pieces - first,
                            .a = args.a.from(0, first),
                            .parts = {&part, 1},
                            .row_sums = args.row_sums != nullptr ? part.out + area : nullptr});
  });
  parallel_for(args.rows, pieces * whole.columns, [&](Index row) {
    const SumTile<C> tile{sums + row * whole.columns, 0, {row, 1}, {0, whole.columns}};
    for (Index piece = 1; piece < pieces; ++piece) {
      store_sums(tile, StartRows<C>{tile.sums + piece * each, 0}, tile.sums, 0);
      if (args.row_sums != nullptr) sums[area + row] += sums[piece * each + area + row];
    }
    if (args.row_sums != nullptr) args.row_sums[row] = sums[area + row];
    finish_tile(args.epilogue, whole, tile, {whole.bias, 0}, args.add);
  });
}

/// The product of no depth: zeros, with all that follows them.
template <class T, class Out>
[[gnu::noinline]] void empty_gemm(const GemmArguments<T, Out>& args) {
  using C = Wide<T>;
  parallel_for(args.rows, args.parts[0].columns, [&](Index row) {
    if (args.row_sums != nullptr) args.row_sums[row] = 0;
    for (const GemmPart<T, Out>& part : args.parts) {
      for (Index first = 0; first < part.columns; first += chunk_size) {
        std::array<C, chunk_size> zeros{};
        const GemmRange columns{first, std::min(chunk_size, part.columns - first)};
        finish_tile(args.epilogue, part, {zeros.data(), 0, {row, 1}, columns},
                    {part.bias != nullptr ? part.bias + first : nullptr, 0}, args.add);
      }
    }
  });
}

/// This one also takes a depth of zero, and no rows.
template <class T, class Out>
[[gnu::noinline]] void gemm(const GemmArguments<T, Out>& args) {
  if (args.rows == 0) return;
  if (args.depth == 0) return empty_gemm(args);
  if (const Index pieces = depth_pieces_of(args); pieces > 1) return gemm_in_pieces(args, pieces);
  gemm_whole_depth(args);
}

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
