// Attention through cuDNN.
#pragma once

#include <cstddef>
#include <functional>
#include <utility>

#include "retape/cuda/attention/fused.hpp"
#include "retape/cuda/cudnn/library.hpp"

namespace retape::detail::gpu::cudnn {

inline bool run(Pass pass, const FusedProblem& problem, VariantPack pack,
                const std::function<void()>& prepare) {
  const int sm = 10 * runtime().properties.major + runtime().properties.minor;
  const auto make = [&](cudnnHandle_t handle) {
    return make_plan(graph_of(pass, problem, sm), handle);
  };
  return is_trusted(pass, problem, sm, cudnnGetVersion()) &&
         launch(std::pair(pass, problem), make, std::move(pack), prepare);
}

inline bool forward(const FusedProblem& problem, const FusedTensors& tensors, void* output,
                    float* log_sums) {
  return run(Pass::forward, problem, forward_pack(problem, tensors, output, log_sums), [] {});
}

inline bool backward(const FusedProblem& problem, const FusedTensors& tensors, const void* output,
                     const float* log_sums, const void* output_grad, const FusedGradients& grads) {
  // cuDNN does not promise to write the gradients of keys that no query sees.
  const auto clear_unseen = [&] {
    if (!problem.padded && !(problem.causal && problem.keys > problem.queries)) return;
    constexpr std::size_t element_bytes = 2;
    const Index rows = problem.batch * problem.keys * problem.heads;
    clear(grads.key, static_cast<std::size_t>(rows * problem.width) * element_bytes);
    clear(grads.value, static_cast<std::size_t>(rows * problem.value_width) * element_bytes);
  };
  return run(Pass::backward, problem,
             backward_pack(problem, tensors, output, log_sums, output_grad, grads), clear_unseen);
}

inline constexpr FusedAttention attention{.forward = &forward, .backward = &backward};

}  // namespace retape::detail::gpu::cudnn
