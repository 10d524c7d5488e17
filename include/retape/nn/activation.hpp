// An activation function that is chosen at run time, as by a model's config.
#pragma once

#include "retape/tensor/activations.hpp"

namespace retape {

namespace detail {

template <Floating T, DeviceTag Device>
Tensor<T, Device> activated(const Tensor<T, Device>& x, nn::Activation activation) {
  if (activation == nn::Activation::gelu_tanh) return gelu_tanh(x);
  if (activation == nn::Activation::relu) return relu(x);
  if (activation == nn::Activation::silu) return silu(x);
  if (activation == nn::Activation::quick_gelu) return quick_gelu(x);
  return gelu(x);
}

// Choosing at run time takes the kernels of all five functions, so retape::compiled holds them.
#if defined(RETAPE_COMPILED) && !defined(__CUDACC__)
extern template Tensor<float, Cpu> activated(const Tensor<float, Cpu>&, nn::Activation);
extern template Tensor<bf16, Cpu> activated(const Tensor<bf16, Cpu>&, nn::Activation);
extern template Tensor<fp16, Cpu> activated(const Tensor<fp16, Cpu>&, nn::Activation);
#endif

}  // namespace detail

namespace nn {

/// Applies the chosen function. The result is a tensor, so it does not fuse with its neighbours.
template <FloatingTensor X>
TensorOf<X> activate(const X& input, Activation activation) {
  return detail::activated<ElementOf<X>, DeviceOf<X>>(input, activation);
}

}  // namespace nn
}  // namespace retape
