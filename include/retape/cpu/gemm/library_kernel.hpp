// Tiles that a library multiplies: Eigen in double, and oneDNN in a float build for any CPU, since
// oneDNN finds the CPU's vectors at run time.
#pragma once

#include <algorithm>

#include "retape/cpu/gemm/tile_product.hpp"
#include "retape/cpu/threads.hpp"

// With AVX-512, GCC finds false uninitialised values in its own intrinsics, despite -isystem.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <Eigen/Core>
#pragma GCC diagnostic pop

#ifdef RETAPE_USE_ONEDNN
#include <dnnl.h>
#endif

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// The tiles are large, since the libraries pack their operands once more.
template <class C>
struct LibraryKernel {
  using Word = C;
  static constexpr Index block_height = 192;
  static constexpr Index panel_width = 256;
  static constexpr Index max_words = 256;
  static constexpr Index word_multiple = 1;
  static constexpr Index block_words = panel_width * max_words;
  static constexpr Index terms = 1;
  static constexpr bool has_whole_tiles = false;

  using Scope = OneLibraryThread;

  static void plan(Lookahead& /*next*/, Index /*panels*/, Index /*words*/) {}

  static void multiply(const TileProduct<C>& tile, Index rows, Index columns, Lookahead& /*next*/) {
    for (Index row = 0; tile.start != tile.out && row < rows; ++row) {
      C* to = tile.out + row * tile.out_row_stride;
      if (tile.start == nullptr) {
        std::fill_n(to, columns, C{0});
      } else {
        std::copy_n(tile.start + row * tile.start_row_stride, columns, to);
      }
    }
    add_product(tile, rows, columns);
  }

 private:
  static void add_product(const TileProduct<C>& tile, Index rows, Index columns)
    requires std::same_as<C, double>
  {
    using RowMajor = Eigen::Matrix<C, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    using ColumnMajor = Eigen::Matrix<C, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor>;
    using Stride = Eigen::OuterStride<>;
    Eigen::Map<RowMajor, 0, Stride> out(tile.out, rows, columns, Stride(tile.out_row_stride));
    const Eigen::Map<const RowMajor, 0, Stride> b(tile.b, tile.depth, columns,
                                                  Stride(tile.b_row_stride));
    if (tile.a_depth_stride == 1) {
      const Stride stride(tile.a_row_stride);
      out.noalias() += Eigen::Map<const RowMajor, 0, Stride>(tile.a, rows, tile.depth, stride) * b;
    } else {
      const Stride stride(tile.a_depth_stride);
      out.noalias() +=
          Eigen::Map<const ColumnMajor, 0, Stride>(tile.a, rows, tile.depth, stride) * b;
    }
  }

#ifdef RETAPE_USE_ONEDNN
  static void add_product(const TileProduct<C>& tile, Index rows, Index columns)
    requires std::same_as<C, float>
  {
    const bool by_rows = tile.a_depth_stride == 1;
    const dnnl_status_t status =
        dnnl_sgemm(by_rows ? 'N' : 'T', 'N', rows, columns, tile.depth, 1.0F, tile.a,
                   by_rows ? tile.a_row_stride : tile.a_depth_stride, tile.b, tile.b_row_stride,
                   1.0F, tile.out, tile.out_row_stride);
    require(status == dnnl_success, "matmul", "oneDNN failed with status ",
            static_cast<int>(status));
  }
#endif
};

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
