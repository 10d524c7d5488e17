#pragma once

#include "retape/tensor/apply.hpp"

namespace retape {

namespace detail {

/// The shape of a product of batches of matrices, which `matmul` has checked.
inline Shape product_shape(const Shape& a, const Shape& b) {
  Shape shape = broadcast(a.slice(0, a.rank() - 2), b.slice(0, b.rank() - 2), "matmul");
  shape.push_back(a[-2]);
  shape.push_back(b[-1]);
  return shape;
}

template <Floating T, DeviceTag Device, Floating Out>
void multiply_into(Out* out, const Tensor<T, Device>& a, const Tensor<T, Device>& b,
                   const Out* bias = nullptr, bool add = false) {
  const Shape shape = product_shape(a.shape(), b.shape());
  Backend<Device>::matmul(strided(a.expand(shape.with(-1, a.size(-1)))),
                          strided(b.expand(shape.with(-2, b.size(-2)))), bias, add, out);
}

/// Gives an input the gradient a * b, in the type of its total. The product adds itself to a total
/// that is under way; to a leaf's, such as a window of a bucket, only where the backend wants that.
template <Floating T, DeviceTag Device>
void give_product(const Backward<T, Device>& pass, int input, const Tensor<T, Device>& a,
                  const Tensor<T, Device>& b) {
  BackwardFrame& frame = Access::frame(pass);
  const GradientSum& total = *frame.inputs[input].gradient;
  const bool add = total.defined() && (total.kind() == MemoryKind::activation ||
                                       Backend<Device>::adds_products_to_leaves);
  const Array& target = add ? frame.running_total(input) : frame.open_term(input, total.type());
  if (total.type().wide != nullptr) return multiply_into(target.data<T>(), a, b, {}, add);
  multiply_into(target.data<Wide<T>>(), a, b, {}, add);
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
    multiply_into(pass.output(), pass.input(0), pass.input(1));
  }

  void backward(const Backward<T, Device>& pass) const {
    if (pass.wants(0)) give(pass, 0, pass.output_grad(), pass.input(1).transpose(-1, -2));
    if (pass.wants(1)) give(pass, 1, pass.input(0).transpose(-1, -2), pass.output_grad());
  }

 private:
  static void give(const Backward<T, Device>& pass, int input, const Tensor<T, Device>& a,
                   const Tensor<T, Device>& b) {
    const Shape shape = product_shape(a.shape(), b.shape());
    if (shape == pass.input_shape(input)) return give_product(pass, input, a, b);
    const Array product = Array::allocate(array_type<Wide<T>, Device>, shape);
    multiply_into(product.data<Wide<T>>(), a, b);
    pass.add_input_grad(
        input, constant<Wide<T>, Device>(sum_to<T, Device>(product, pass.input_shape(input))));
  }
};

template <Floating T, DeviceTag Device>
Tensor<T, Device> as_matrix(const Tensor<T, Device>& x) {
  return x.reshape({x.shape().slice(0, x.dim() - 1).numel(), x.size(-1)});
}

template <Floating T, DeviceTag Device>
Tensor<T, Device> matmul(const Tensor<T, Device>& a, const Tensor<T, Device>& b) {
  require(a.dim() > 0 && b.dim() > 0 && a.size(-1) == b.size(b.dim() == 1 ? 0 : -2), "matmul",
          "cannot multiply ", a.shape(), " by ", b.shape(),
          "; the first needs as many columns as the second has rows");
  if (b.dim() == 1) return matmul(a, b.unsqueeze(1)).squeeze(-1);
  if (b.dim() == 2 && a.dim() != 2) {
    // One large product is faster than a batch, and so is its gradient.
    return matmul(as_matrix(a), b).reshape(a.shape().with(-1, b.size(1)));
  }
  if (a.dim() == 1) return matmul(a.unsqueeze(0), b).squeeze(-2);
  require(
      try_broadcast(a.shape().slice(0, a.dim() - 2), b.shape().slice(0, b.dim() - 2)).has_value(),
      "matmul", "cannot multiply ", a.shape(), " by ", b.shape(),
      "; the axes before the last two must broadcast");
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
