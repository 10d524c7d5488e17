// Chooses the routine that multiplies two matrices: our own, oneDNN's or Eigen's. Each uses every
// thread, or one when it is called from a parallel region.
#pragma once

#include "retape/cpu/gemm/blocked.hpp"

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

namespace retape::detail::cpu {

/// Writes `start` to `out`, for a library that can only add to its output.
template <class C>
void write_start(const GemmArguments<C>& args) {
  if (args.start == args.out) return;
  parallel_for(args.size.rows, args.size.columns, [args, columns = args.size.columns](Index row) {
    if (args.start == nullptr) {
      std::fill_n(args.out + row * columns, columns, C{0});
    } else {
      std::copy_n(args.start, columns, args.out + row * columns);
    }
  });
}

template <class C>
[[gnu::noinline]] void gemm(const GemmArguments<C>& args) {
  using RowMajor = Eigen::Matrix<C, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
  using ColumnMajor = Eigen::Matrix<C, Eigen::Dynamic, Eigen::Dynamic, Eigen::ColMajor>;
  const auto with_matrix = [](GemmOperand<C> operand, Index rows, Index columns, const auto& use) {
    using Stride = Eigen::OuterStride<>;
    if (operand.transposed) {
      use(Eigen::Map<const ColumnMajor, 0, Stride>(operand.data, rows, columns,
                                                   Stride(operand.leading_dimension)));
    } else {
      use(Eigen::Map<const RowMajor, 0, Stride>(operand.data, rows, columns,
                                                Stride(operand.leading_dimension)));
    }
  };
  write_start(args);
  Eigen::Map<RowMajor> result(args.out, args.size.rows, args.size.columns);
  // Eigen may pack a whole operand in memory of its own, so it gets a block of each at a time.
  constexpr Index side = 1024;
  for (Index row = 0; row < args.size.rows; row += side) {
    const Index rows = std::min(side, args.size.rows - row);
    for (Index column = 0; column < args.size.columns; column += side) {
      const Index columns = std::min(side, args.size.columns - column);
      for (Index done = 0; done < args.size.depth; done += side) {
        const Index depth = std::min(side, args.size.depth - done);
        with_matrix(args.a.from(row, done), rows, depth, [&](const auto& left) {
          with_matrix(args.b.from(done, column), depth, columns, [&](const auto& right) {
            result.block(row, column, rows, columns).noalias() += left * right;
          });
        });
      }
    }
  }
}

/// oneDNN finds the CPU's vectors at run time, so it is the faster one in a build for any CPU.
template <std::same_as<float> C>
[[gnu::noinline]] void gemm(const GemmArguments<C>& args) {
#if defined(RETAPE_USE_ONEDNN) && !defined(__FMA__)
  const auto& [size, a, b, out, start] = args;
  if (start != nullptr) write_start(args);
  const dnnl_status_t status =
      dnnl_sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', size.rows, size.columns,
                 size.depth, 1.0F, a.data, a.leading_dimension, b.data, b.leading_dimension,
                 start != nullptr ? 1.0F : 0.0F, out, size.columns);
  require(status == dnnl_success, "matmul", "oneDNN failed with status ", static_cast<int>(status));
#else
  blocked_gemm(args);
#endif
}

}  // namespace retape::detail::cpu
