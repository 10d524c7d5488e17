// Which attention cuDNN may take, and in which of its two forms.
#pragma once

#include <string_view>

#include "retape/cuda/attention/fused.hpp"
#include "retape/cuda/attention/ragged_pieces.hpp"
#include "retape/cuda/routes.hpp"

namespace retape::detail::gpu {

/// The reason not to give this call to cuDNN, or an empty text if there is none.
template <class T>
std::string_view obstacle_to_fusing(const AttentionArguments<T>& args) {
  const Shape& query = args.query.layout.shape;
  const Shape& value = args.value.layout.shape;
  const auto fits = [](Index width) {
    return width > 0 && width <= (routes.wide_heads_in_cudnn ? 256 : 128) && width % 8 == 0;
  };
  if (!Half<T>) return "cuDNN takes only bf16 and fp16";
  if (fused_attention == nullptr) return "no file of this program includes retape/cudnn.hpp";
  if (runtime().properties.major < 8) return "cuDNN needs an Ampere GPU or a later one";
  if (cuda::is_deterministic()) return "deterministic mode";
  if (args.bias.data != nullptr) return "cuDNN promises nothing if a bias hides a row";
  if (args.causal.window > 0) return "a sliding window";
  if (args.causal.offset > 0) return "several queries follow a cache";
  if (args.causal.on && args.padded.data != nullptr) return "it is both causal and padded";
  if (!fits(query[3]) || !fits(value[3])) return "cuDNN needs head widths of 8, 16, ... 128";
  if (query[2] > 65535) return "cuDNN takes at most 65535 heads";
  if (!args.dropout.drops()) return {};
  if (!routes.dropout_in_cudnn) return "dropout";
  if (args.dropout.scale <= 0) return "dropout keeps nothing";
  if (query[2] * rounded_length(query[1]) * rounded_length(value[1]) > most_mask_elements) {
    return "one sequence's dropout mask would be too large";
  }
  return {};
}

/// Whether a batch that is not packed gets a plan for its exact shape. Images keep their shape
/// through a run, whereas causal rows are mostly texts, padded to each batch's longest. Without
/// lengths, cuDNN can give NaN for a single query or key, and on Hopper for 64, 192... keys.
template <class T>
bool suits_dense_plan(const AttentionArguments<T>& args) {
  const Index queries = args.query.layout.shape[1];
  const Index keys = args.key.layout.shape[1];
  return !routes.always_ragged && args.padded.data == nullptr && !args.dropout.drops() &&
         queries > 1 && keys > 1 && keys % 128 != 64 && (!args.causal.on || queries % 128 == 0) &&
         args.query.layout.shape[0] <= 65535;
}

}  // namespace retape::detail::gpu
