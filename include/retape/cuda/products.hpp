// The GPU's batched matrix products, which cuBLASLt computes.
#pragma once

#include <optional>

#include "retape/cuda/gemm/padded.hpp"
#include "retape/cuda/reduction.hpp"
#include "retape/cuda/routes.hpp"

namespace retape::detail::gpu {

/// A batch of matrices as cuBLASLt wants them: evenly spaced, each with one stride of 1.
template <class T>
class MatrixBatch {
 public:
  explicit MatrixBatch(const Strided<const T>& source) {
    if (describe(source)) return;
    const Layout packed = Layout::contiguous(source.layout.shape);
    T* copy = copy_.emplace(packed.shape.numel()).data();
    Copying::copy(source, Strided<T>{copy, packed});
    describe({copy, packed});
  }

  const Matrices<const T>& matrices() const { return matrices_; }

 private:
  bool describe(const Strided<const T>& source) {
    const auto& [shape, strides, offset] = source.layout;
    const int axes = shape.rank() - 2;
    const Layout batch = Layout{shape.slice(0, axes), strides.slice(0, axes)}.collapsed();
    const std::optional<Index> by_rows = source.layout.leading_dimension(-2, -1);
    const std::optional<Index> leading_dimension =
        by_rows ? by_rows : source.layout.leading_dimension(-1, -2);
    if (!leading_dimension || batch.shape.rank() > 1) return false;
    matrices_ = {first_of(source),
                 {*leading_dimension, !by_rows, batch.shape[0] > 1 ? batch.strides[0] : 0}};
    return true;
  }

  Matrices<const T> matrices_{};
  std::optional<Scratch<T>> copy_;
};

/// A weight as a matrix of T. cuBLASLt multiplies no float by 16 bits, so a narrow one is widened.
template <class T>
class WeightMatrix {
 public:
  WeightMatrix(LinearWeight<T> weight, Index depth, Index columns, bool transposed)
      : matrix{static_cast<const T*>(weight.data),
               transposed ? Layout::contiguous({columns, depth}).permuted({1, 0})
                          : Layout::contiguous({depth, columns})} {
    if constexpr (std::same_as<T, float>) {
      if (weight.narrow == Narrow::bf16) widen<bf16>(weight.data);
      if (weight.narrow == Narrow::fp16) widen<fp16>(weight.data);
    }
  }

  Strided<const T> matrix;

 private:
  template <class Stored>
  void widen(const void* data) {
    const Layout all = Layout::contiguous({matrix.layout.shape.numel()});
    matrix.data = copy_.emplace(all.shape[0]).data();
    Copying::copy(Strided<const Stored>{static_cast<const Stored*>(data), all},
                  Strided<T>{copy_->data(), all});
  }

  std::optional<Scratch<T>> copy_;
};

struct Products {
  /// cuBLASLt adds to its output for nothing, where a term of its own would cost two more passes.
  static constexpr bool adds_products_to_leaves = true;

  template <class T, class Out>
  static void matmul(const Strided<const T>& a, const Strided<const T>& b, const Out* bias,
                     bool add, Out* out) {
    const Strided<Out> result{out, Layout::contiguous(a.layout.shape.with(-1, b.layout.shape[-1]))};
    const Shape& shape = result.layout.shape;
    if (a.layout.shape[-1] > 0) {
      multiply<T, Out>(a, b, {add ? out : nullptr, bias}, out);
    } else if (bias != nullptr) {
      Copying::copy(Strided<const Out>{bias, Layout::contiguous({shape[-1]}).expanded(shape)},
                    result);
    } else if (!add) {
      Copying::fill(result, Out{});
    }
  }

  template <class T, class Out>
  static void weight_product(const WeightProduct<T, Out>& product) {
    const auto [rows, depth] = product.rows;
    const WeightMatrix<T> weight(product.weight, depth, product.columns, product.transposed);
    matmul<T, Out>({product.a, Layout::contiguous({rows, depth})}, weight.matrix, product.bias,
                   product.add, product.out);
  }

  /// out = a * b + addends, for a depth that is not zero.
  template <class T, class Out>
  static void multiply(const Strided<const T>& a, const Strided<const T>& b,
                       const Addends<Out>& addends, Out* out) {
    const Shape shape = a.layout.shape.with(-1, b.layout.shape[-1]);
    if (shape.numel() == 0) return;
    const Index area = shape[-2] * shape[-1];
    const GemmSize size{shape.numel() / area, shape[-2], shape[-1], a.layout.shape[-1]};
    const MatrixBatch<T> left(a);
    const MatrixBatch<T> right(b);
    const Matrices<Out> result{out, {size.columns, false, size.batch > 1 ? area : 0}};
    if constexpr (Half<T>) {
      const GemmSize padded = aligned_size(size, left.matrices().form, right.matrices().form);
      if (routes.pad_unaligned_products && padded != size) {
        return padded_gemm(size, padded, left.matrices(), right.matrices(), result, addends);
      }
    }
    gemm(size, left.matrices(), right.matrices(), result, addends);
  }

  template <class T, class Out>
  static void linear_weight_grad(Rows input, const T* x, Index width, const T* output_grad,
                                 bool add, Out* weight_grad, Wide<T>* bias_grad) {
    if constexpr (Half<T> && !Half<Out>) {  // the epilogue's sums have the result's type
      if (bias_grad != nullptr && routes.bias_grad_in_product && input.count > 0 && width > 0 &&
          width % 8 == 0 && input.width % 8 == 0 && aligned(bias_grad) &&
          try_gemm<T, Out>({1, width, input.width, input.count}, {output_grad, {width, true}},
                           {x, {input.width}}, {weight_grad, {input.width}},
                           add ? weight_grad : nullptr, CUBLASLT_EPILOGUE_BGRADB, bias_grad)) {
        return;
      }
    }
    if (bias_grad != nullptr) {
      Reductions::fold<Fold::sum>(AxisSplit{1, input.count, width}, output_grad, bias_grad);
    }
    matmul<T, Out>({output_grad, Layout::contiguous({input.count, width}).permuted({1, 0})},
                   {x, Layout::contiguous({input.count, input.width})}, nullptr, add, weight_grad);
  }
};

}  // namespace retape::detail::gpu
