// The CPU's batched matrix products.
#pragma once

#include "retape/core/kernel_arguments.hpp"

namespace retape::detail::cpu {

struct Products {
  /// With a term of its own, a sum over micro-batches equals one over ranks, bit for bit.
  static constexpr bool adds_products_to_leaves = false;

  template <class T, class Out>
  static void matmul(const Strided<const T>& a, const Strided<const T>& b, const Out* bias,
                     bool add, Out* out);

  template <class T, class Out>
  static void weight_product(const WeightProduct<T, Out>& product);

  template <class T, class Out>
  static void linear_weight_grad(Rows input, const T* x, Index width, const T* output_grad,
                                 bool add, Out* weight_grad, Wide<T>* bias_grad);
};

}  // namespace retape::detail::cpu

#ifndef RETAPE_COMPILED
#include "retape/cpu/products.ipp"
#endif
