// Batched matrix products, and the helpers through which other ops multiply matrices.
#pragma once

#include "retape/tensor/apply.hpp"

namespace retape {

namespace detail {

/// The shape of a product of batches of matrices, which `matmul` has checked.
Shape product_shape(const Shape& a, const Shape& b);

/// Gives both factors the batch axes of their product.
void broadcast_batches(Layout& a, Layout& b);

/// The layout with its last two axes swapped.
Layout transposed_matrices(Layout layout);

/// Contiguous elements as one matrix, whose columns are the last axis of `shape`.
Layout as_matrix(const Shape& shape);

void check_factors(const Shape& a, const Shape& b);

/// Where a product writes an input's gradient, in the type of that input's total.
struct ProductTarget {
  void* data;
  bool is_wide;
  bool add;
};

/// The product adds itself to a total that is under way. For a leaf's total, such as a window of a
/// bucket, it does so only if the backend `adds_to_leaves`.
ProductTarget product_target(BackwardFrame& frame, int input, bool adds_to_leaves);

template <Floating T>
Strided<const T> transposed_matrices(const Strided<const T>& x) {
  return {x.data, transposed_matrices(x.layout)};
}

template <DeviceTag Device, Floating T, Floating Out>
[[gnu::noinline]] void multiply_into(Out* out, const Strided<const T>& a, const Strided<const T>& b,
                                     const Out* bias = nullptr, bool add = false) {
  Strided<const T> left = a;
  Strided<const T> right = b;
  broadcast_batches(left.layout, right.layout);
  Backend<Device>::matmul(left, right, bias, add, out);
}

/// Calls `write(add, target)` with the memory for an input's gradient, which is of T or Wide<T>.
template <Floating T, DeviceTag Device, class Write>
void with_product_target(const Backward<T, Device>& pass, int input, const Write& write) {
  const auto [data, is_wide, add] =
      product_target(Access::frame(pass), input, Backend<Device>::adds_products_to_leaves);
  is_wide ? write(add, static_cast<Wide<T>*>(data)) : write(add, static_cast<T*>(data));
}

/// Gives an input the gradient a * b.
template <Floating T, DeviceTag Device>
void give_product(const Backward<T, Device>& pass, int input, const Strided<const T>& a,
                  const Strided<const T>& b) {
  with_product_target(
      pass, input, [&](bool add, auto* target) { multiply_into<Device>(target, a, b, {}, add); });
}

template <Floating T, DeviceTag Device>
struct MatmulOp {
  static constexpr std::string_view name = "matmul";
  static constexpr bool accepts_strides = true;
  static constexpr bool rehearsable = true;

  Shape shape(InputShapes in) const { return product_shape(in[0], in[1]); }
  double cost(InputShapes in) const {
    return 2.0 * static_cast<double>(shape(in).numel()) * static_cast<double>(in[0][-1]);
  }
  Reads reads(Wanted wanted) const { return Reads{}.input(0, wanted[1]).input(1, wanted[0]); }

  void forward(const Forward<T, Device>& pass) const {
    multiply_into<Device>(pass.output(), strided(pass.input(0)), strided(pass.input(1)));
  }

  void backward(const Backward<T, Device>& pass) const {
    const Strided<const T> gradient = strided(pass.output_grad());
    if (pass.wants(0)) give(pass, 0, gradient, transposed_matrices(strided(pass.input(1))));
    if (pass.wants(1)) give(pass, 1, transposed_matrices(strided(pass.input(0))), gradient);
  }

 private:
  static void give(const Backward<T, Device>& pass, int input, const Strided<const T>& a,
                   const Strided<const T>& b) {
    const Shape shape = product_shape(a.layout.shape, b.layout.shape);
    if (shape == pass.input_shape(input)) return give_product(pass, input, a, b);
    const Array product = Array::allocate(array_type<Wide<T>, Device>, shape);
    multiply_into<Device>(product.data<Wide<T>>(), a, b);
    pass.add_input_grad(
        input, constant<Wide<T>, Device>(sum_to<T, Device>(product, pass.input_shape(input))));
  }
};

template <Floating T, DeviceTag Device>
Tensor<T, Device> matmul(const Tensor<T, Device>& a, const Tensor<T, Device>& b) {
  check_factors(a.shape(), b.shape());
  if (b.dim() == 1) return matmul(a, b.unsqueeze(1)).squeeze(-1);
  if (b.dim() == 2 && a.dim() != 2) {
    // One large product is faster than a batch, and so is its gradient.
    return matmul(a.reshape(as_matrix(a.shape()).shape), b).reshape(a.shape().with(-1, b.size(1)));
  }
  if (a.dim() == 1) return matmul(a.unsqueeze(0), b).squeeze(-2);
  return apply_op(MatmulOp<T, Device>{}, a, b);
}

}  // namespace detail

/// Matrix products over the last two axes, broadcast over the others. A one-dimensional operand is
/// a row on the left and a column on the right.
template <FloatingTensor A, FloatingTensor B>
TensorOf<A> matmul(const A& a, const B& b) {
  if constexpr (detail::check_same_type<A, B>()) {
    const TensorOf<A> left = a;
    return detail::matmul(left, b.eval());
  } else {
    return {};
  }
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/matmul.ipp"
#endif
