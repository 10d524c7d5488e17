// The arguments of one matrix product, as the CPU's GEMM routines take them.
#pragma once

#include <span>

#include "retape/core/kernel_arguments.hpp"

namespace retape::detail::cpu {

/// Maps `count` contiguous elements. Each gets the same bits wherever it lies.
template <class T>
using RowFunction = void (*)(const T* x, Index count, T* out);

/// A row-major matrix, or the transpose of one, with `leading_dimension` elements from one stored
/// row to the next.
template <class T>
struct GemmOperand {
  const T* data;
  Index leading_dimension;
  bool transposed;
  RowFunction<T> activation = nullptr;  ///< applied to each block as the product packs it
  Narrow narrow = Narrow::no;  ///< a right operand may have 16-bit elements, which `data` leads to

  static GemmOperand of(LinearWeight<T> weight, Index stored_width, bool transposed) {
    return {static_cast<const T*>(weight.data), stored_width, transposed, nullptr, weight.narrow};
  }

  /// The submatrix that starts at that element.
  GemmOperand from(Index row, Index column) const {
    const Index at =
        transposed ? column * leading_dimension + row : row * leading_dimension + column;
    return {static_cast<const T*>(LinearWeight<T>{data, narrow}.from(at).data), leading_dimension,
            transposed, activation, narrow};
  }

  /// Calls `use` with this operand in the type of its stored elements.
  template <class Use>
  void as_stored(const Use& use) const {
    if constexpr (std::same_as<T, float>) {
      const auto as = [&]<class U>(U) {
        use(GemmOperand<U>{reinterpret_cast<const U*>(data), leading_dimension, transposed});
      };
      if (narrow == Narrow::bf16) return as(bf16{});
      if (narrow == Narrow::fp16) return as(fp16{});
    }
    use(*this);
  }

  GemmOperand transpose() const {
    return {data, leading_dimension, !transposed, activation, narrow};
  }
};

/// Consecutive rows, columns or steps of depth.
struct GemmRange {
  Index first;
  Index count;

  Index end() const { return first + count; }
};

/// A part of a product's result, in the wide type and still in the cache.
template <class C>
struct SumTile {
  C* sums;
  Index leading_dimension;
  GemmRange rows;
  GemmRange columns;
};

/// Changes a product's finished sums before they are rounded.
template <class T>
struct GemmEpilogue {
  void (*apply)(const GemmEpilogue&, const SumTile<Wide<T>>&) = nullptr;
  Index width = 0;           ///< of the whole result
  const T* input = nullptr;  ///< has the result's shape, and is prefetched
  DropoutMask dropout{};
};

/// One right operand, and the contiguous result of `a * b + bias`.
template <class T, class Out>
struct GemmPart {
  GemmOperand<T> b;
  Index columns;
  Out* out;
  const Wide<T>* bias = nullptr;
};

/// Several parts are multiplied as one matrix with all their columns. No size is zero.
template <class T, class Out>
struct GemmArguments {
  Index rows;
  Index depth;
  GemmOperand<T> a;
  std::span<const GemmPart<T, Out>> parts;
  bool add = false;             ///< adds to `out`; there is then no bias and no epilogue
  GemmEpilogue<T> epilogue{};   ///< only for a single part
  Wide<T>* row_sums = nullptr;  ///< gets the sum of each row of `a`, which is transposed
};

}  // namespace retape::detail::cpu
