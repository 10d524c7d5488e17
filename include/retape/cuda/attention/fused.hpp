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
  Index key_heads;  ///< of keys, values and their gradients; it divides `heads`
  Index queries;
  Index keys;
  Index width;
  Index value_width;
  Steps query_steps;
  Steps key_steps;
  Steps value_steps;
  float scale;
  bool causal;  ///< query i sees keys 0 to i
  /// Each sequence has lengths of its own, of at most `queries` and `keys`, and starts where its
  /// offsets say. Only the last sequences may be empty, and they have neither queries nor keys.
  bool ragged = false;
  /// The factor on the probabilities that dropout keeps, or 0 for no dropout.
  float dropout_scale = 0;

  auto operator<=>(const FusedProblem&) const = default;
};

/// The arrays of a ragged problem that have offsets. dO shares those of O.
enum class Ragged : std::uint8_t { query, key, value, output, query_grad, key_grad, value_grad };
inline constexpr int ragged_arrays = 7;

struct FusedTensors {
  const void* query;
  const void* key;
  const void* value;
  const void* dropout_mask = nullptr;  ///< [batch, heads, queries, keys] of 0 and 1, in 16 bits
  const std::int32_t* query_lengths = nullptr;  ///< [batch], if ragged, as is the next
  const std::int32_t* key_lengths = nullptr;
  /// For each array, [batch + 1]: the elements before each sequence, and before the end.
  std::array<const std::int64_t*, ragged_arrays> offsets{};
};

struct FusedGradients {
  void* query;
  void* key;
  void* value;
};

/// Both passes run in `cuda::stream()`. Where cuDNN has no plan, they do nothing and return false.
/// `log_sums` is each row's log-sum-exp, [batch, heads, queries]. cuDNN does not promise to write
/// the gradients of keys that no query sees.
struct FusedAttention {
  bool (*forward)(const FusedProblem& problem, const FusedTensors& tensors, void* output,
                  float* log_sums);
  bool (*backward)(const FusedProblem& problem, const FusedTensors& tensors, const void* output,
                   const float* log_sums, const void* output_grad, const FusedGradients& grads);
};

inline const FusedAttention* fused_attention = nullptr;

}  // namespace retape::detail::gpu
