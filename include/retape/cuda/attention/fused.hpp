// The way from attention to cuDNN. cudnn-frontend is slow to compile, so a program has it in one
// file only, which includes retape/cudnn.hpp and thereby sets `fused_attention`.
#pragma once

#include <array>
#include <compare>
#include <cstdint>

#include "retape/core/shape.hpp"

namespace retape::detail::gpu {

/// All that a plan depends on. O, dO and the three gradients are contiguous [batch, length, heads,
/// width], and every pointer is aligned to 16 bytes.
struct FusedProblem {
  /// The strides along batch, length and heads are positive multiples of 8. Width has stride 1.
  using Steps = std::array<Index, 3>;

  bool brain_float;  ///< bf16, or else fp16
  Index batch;
  Index heads;
  Index queries;
  Index keys;
  Index width;
  Index value_width;
  Steps query_steps;
  Steps key_steps;
  Steps value_steps;
  float scale;
  bool causal;  ///< query i sees keys 0 to i
  bool padded;  ///< each sequence has a length of its own

  auto operator<=>(const FusedProblem&) const = default;
};

struct FusedTensors {
  const void* query;
  const void* key;
  const void* value;
  const std::int32_t* query_lengths;  ///< [batch], if padded, as is the next
  const std::int32_t* key_lengths;
};

struct FusedGradients {
  void* query;
  void* key;
  void* value;
};

/// Both passes run in `cuda::stream()`. Where cuDNN has no plan, they do nothing and return false.
/// `log_sums` is each row's log-sum-exp, [batch, heads, queries].
struct FusedAttention {
  bool (*forward)(const FusedProblem& problem, const FusedTensors& tensors, void* output,
                  float* log_sums);
  bool (*backward)(const FusedProblem& problem, const FusedTensors& tensors, const void* output,
                   const float* log_sums, const void* output_grad, const FusedGradients& grads);
};

inline const FusedAttention* fused_attention = nullptr;

}  // namespace retape::detail::gpu
