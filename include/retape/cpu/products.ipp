#pragma once

#include <optional>

#include "retape/core/instances.hpp"
#include "retape/cpu/copy.hpp"
#include "retape/cpu/gemm/gemm.hpp"
#include "retape/cpu/products.hpp"

namespace retape::detail::cpu {

/// A batch of matrices as `gemm` wants them, with one stride of 1.
template <class T>
class MatrixBatch {
 public:
  explicit MatrixBatch(const Strided<const T>& source)
      : data_(source.data), layout_(source.layout) {
    if (layout_.leading_dimension(-2, -1) || layout_.leading_dimension(-1, -2)) return;
    // Matrices that broadcasting repeats are copied once.
    Layout distinct = source.layout;
    for (int axis = 0; axis < distinct.shape.rank() - 2; ++axis) {
      if (distinct.strides[axis] == 0) distinct.shape[axis] = 1;
    }
    const Layout packed = Layout::contiguous(distinct.shape);
    T* copy = copy_.emplace(packed.shape.numel()).data();
    Copying::copy(Strided<const T>{source.data, distinct}, Strided<T>{copy, packed});
    data_ = copy;
    layout_ = packed.expanded(source.layout.shape);
  }

  GemmOperand<T> operator[](Index matrix) const {
    Index offset = layout_.offset;
    for (int axis = layout_.shape.rank() - 3; axis >= 0; --axis) {
      offset += matrix % layout_.shape[axis] * layout_.strides[axis];
      matrix /= layout_.shape[axis];
    }
    const std::optional<Index> by_rows = layout_.leading_dimension(-2, -1);
    return {data_ + offset, by_rows.value_or(layout_.strides[-1]), !by_rows};
  }

 private:
  const T* data_;
  Layout layout_;
  std::optional<Scratch<T>> copy_;
};

template <class T, class Out>
void Products::matmul(const Strided<const T>& a, const Strided<const T>& b, const Out* bias,
                      bool add, Out* out) {
  const Index rows = a.layout.shape[-2];
  const Index depth = a.layout.shape[-1];
  const Index columns = b.layout.shape[-1];
  const Index all_rows = a.layout.shape.with(-1, 1).numel();
  if (all_rows == 0 || columns == 0) return;
  const WideRow<Out> wide_bias(bias, columns);
  GemmPart<T, Out> first{{}, columns, out, wide_bias.data()};
  if (depth == 0) return gemm<T, Out>({all_rows, 0, {}, {&first, 1}, add});

  const MatrixBatch<T> left(a);
  const MatrixBatch<T> right(b);
  first.b = right[0];
  const Index matrices = all_rows / rows;
  if (matrices == 1) return gemm<T, Out>({rows, depth, left[0], {&first, 1}, add});

  // Few matrices leave the threads to each product.
  const Index work = matrices >= available_threads() ? rows * columns * ceil_div(depth, lanes) : 0;
  parallel_for(matrices, work, [&](Index matrix) {
    const GemmPart<T, Out> part{right[matrix], columns, out + matrix * rows * columns, first.bias};
    gemm_whole_depth<T, Out>({rows, depth, left[matrix], {&part, 1}, add});
  });
}

template <class T, class Out>
void Products::weight_product(const WeightProduct<T, Out>& product) {
  const auto [rows, depth] = product.rows;
  if (product.columns == 0) return;
  const WideRow<Out> bias(product.bias, product.columns);
  const Index stored_width = product.transposed ? depth : product.columns;
  const GemmPart<T, Out> part{GemmOperand<T>::of(product.weight, stored_width, product.transposed),
                              product.columns, product.out, bias.data()};
  gemm<T, Out>({rows, depth, {product.a, depth, false}, {&part, 1}, product.add});
}

template <class T, class Out>
void Products::linear_weight_grad(Rows input, const T* x, Index width, const T* output_grad,
                                  bool add, Out* weight_grad, Wide<T>* bias_grad) {
  const GemmPart<T, Out> part{{x, input.width, false}, input.width, weight_grad};
  gemm<T, Out>({width, input.count, {output_grad, width, true}, {&part, 1}, add, {}, bias_grad});
}

#ifdef RETAPE_COMPILED
// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define RETAPE_PRODUCTS_KERNELS(MARK, T) \
  MARK(Products::matmul<T, Wide<T>>)     \
  MARK(Products::weight_product<T, Wide<T>>) MARK(Products::linear_weight_grad<T, Wide<T>>)
// NOLINTEND(bugprone-macro-parentheses)
RETAPE_FOR_FLOATING_TYPES(RETAPE_PRODUCTS_KERNELS, RETAPE_INSTANTIATE)
RETAPE_INSTANTIATE(Products::matmul<bf16, bf16>)
RETAPE_INSTANTIATE(Products::matmul<fp16, fp16>)
RETAPE_INSTANTIATE(Products::weight_product<bf16, bf16>)
RETAPE_INSTANTIATE(Products::weight_product<fp16, fp16>)
RETAPE_INSTANTIATE(Products::linear_weight_grad<bf16, bf16>)
RETAPE_INSTANTIATE(Products::linear_weight_grad<fp16, fp16>)
#endif

}  // namespace retape::detail::cpu
