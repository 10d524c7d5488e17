// The GPU's linear layers with their neighbours. cuBLASLt adds the bias, and the residual if there
// is no dropout. The activation has a kernel of its own, and dropout shares one with the residual.
#pragma once

#include <optional>
#include <span>

#include "retape/cuda/products.hpp"
#include "retape/kernels/activation.cuh"
#include "retape/kernels/random.cuh"

namespace retape::detail::gpu {

template <bool backward, class T>
void activate(const LinearInput<T>& input, T* out) {
  launch_walk<lanes<T>>("linear",
                        kernels::Activate<T, backward>{input.activation.value(), input.data, out},
                        {input.rows.count * input.rows.width},
                        {{{input.data, sizeof(T), {1}}, {out, sizeof(T), {1}}}});
}

template <class T>
Strided<T> matrix_of(T* data, Rows rows) {
  return {data, Layout::contiguous({rows.count, rows.width})};
}

/// A layer's input after its activation, if it has one.
template <class T>
class ActivatedInput {
 public:
  explicit ActivatedInput(const LinearInput<T>& input) : matrix(matrix_of(input.data, input.rows)) {
    if (!input.activation) return;
    T* const to = copy_.emplace(matrix.layout.shape.numel()).data();
    activate<false>(input, to);
    matrix.data = to;
  }

  Strided<const T> matrix;

 private:
  std::optional<Scratch<T>> copy_;
};

struct FusedLinear {
  template <class T>
  static void linear(const LinearInput<T>& input, std::span<const LinearLayer<T>> layers,
                     const LinearEpilogue<T>& epilogue) {
    const ActivatedInput<T> x(input);
    for (const LinearLayer<T>& layer : layers) {
      const WeightMatrix<T> weight(layer.weight, input.rows.width, layer.width, true);
      if (epilogue.residual != nullptr && !epilogue.dropout.drops() && input.rows.width > 0 &&
          routes.residual_in_product) {
        return Products::multiply<T, T>(x.matrix, weight.matrix, {epilogue.residual, layer.bias},
                                        layer.out);
      }
      Products::matmul(x.matrix, weight.matrix, layer.bias, false, layer.out);
    }
    if (!epilogue.dropout.drops() && epilogue.residual == nullptr) return;
    T* const out = layers[0].out;
    launch_walk<lanes<T>>("linear",
                          kernels::DropAndAdd<T>{epilogue.dropout, epilogue.residual, out},
                          {input.rows.count * layers[0].width},
                          {{{out, sizeof(T), {1}}, {epilogue.residual, sizeof(T), {1}}}});
  }

  template <class T>
  static void activated_input_grad(const LinearInput<T>& input, Index width, const T* output_grad,
                                   LinearWeight<T> weight, T* input_grad) {
    const Rows rows = input.rows;
    Products::weight_product<T, T>(
        {{rows.count, width}, output_grad, weight, rows.width, false, input_grad});
    activate<true>(input, input_grad);
  }

  template <class T, class Out>
  static void activated_weight_grad(const LinearInput<T>& input, Index width, const T* output_grad,
                                    bool add, Out* weight_grad, Wide<T>* bias_grad) {
    Products::linear_weight_grad(input.rows, ActivatedInput<T>(input).matrix.data, width,
                                 output_grad, add, weight_grad, bias_grad);
  }
};

}  // namespace retape::detail::gpu
