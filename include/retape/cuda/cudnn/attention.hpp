// Attention through cuDNN.
#pragma once

#include <utility>

#include "retape/cuda/attention/fused.hpp"
#include "retape/cuda/cudnn/library.hpp"

namespace retape::detail::gpu::cudnn {

inline bool run(Pass pass, const FusedProblem& problem, VariantPack pack) {
  const int sm = 10 * runtime().properties.major + runtime().properties.minor;
  const auto make = [&](cudnnHandle_t handle) {
    return make_plan(graph_of(pass, problem, sm), handle);
  };
  return is_trusted(pass, problem, sm, cudnnGetVersion()) &&
         launch(std::pair(pass, problem), make, std::move(pack));
}

inline bool forward(const FusedProblem& problem, const FusedTensors& tensors, void* output,
                    float* log_sums) {
  return run(Pass::forward, problem, forward_pack(problem, tensors, output, log_sums));
}

inline bool backward(const FusedProblem& problem, const FusedTensors& tensors, const void* output,
                     const float* log_sums, const void* output_grad, const FusedGradients& grads) {
  return run(Pass::backward, problem,
             backward_pack(problem, tensors, output, log_sums, output_grad, grads));
}

inline constexpr FusedAttention attention{.forward = &forward, .backward = &backward};

}  // namespace retape::detail::gpu::cudnn
