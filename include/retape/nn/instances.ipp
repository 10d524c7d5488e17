// The parts of layers that bring CPU kernels with them. Only the library retape::compiled includes
// this file.
#pragma once

#include "retape/cpu/backend.hpp"
#include "retape/nn/activation.hpp"
#include "retape/nn/linear.hpp"

namespace retape::detail {

template Tensor<float, Cpu> activated(const Tensor<float, Cpu>&, nn::Activation);
template Tensor<bf16, Cpu> activated(const Tensor<bf16, Cpu>&, nn::Activation);
template Tensor<fp16, Cpu> activated(const Tensor<fp16, Cpu>&, nn::Activation);

}  // namespace retape::detail

namespace retape::nn {

template struct Linear<float>;
template struct Linear<bf16>;

}  // namespace retape::nn
