// The input of a text encoder, and how a padded one is packed.
#pragma once

#include <optional>
#include <vector>

#include "retape/core/sequence_offsets.hpp"
#include "retape/tensor/tensor.hpp"

namespace retape {

namespace models {

/// The input of a text encoder. Each tensor is [batch, length], or [tokens] if there are `offsets`.
template <DeviceTag Device = Cpu>
struct TokenBatch {
  Tensor<Index, Device> input_ids{};
  /// True for padding: the opposite of Hugging Face's `attention_mask`. Undefined means none.
  Tensor<bool, Device> key_padding_mask{};
  /// Undefined means zeros.
  Tensor<Index, Device> token_type_ids{};
  /// Where the texts of a packed batch start. Such a batch has no padding, and so no mask.
  SequenceOffsets offsets{};
};

}  // namespace models

namespace detail {

/// The tokens of a padded batch that are not padding.
struct RealTokens {
  std::vector<Index> places;  ///< each token's `row * length + column`, in rising order
  SequenceOffsets offsets;

  /// `padding` is [rows, length].
  RealTokens(const std::vector<bool>& padding, Index rows);

  /// The tokens at these places of the padded batch, or nothing if one of them is no real token.
  std::optional<std::vector<Index>> find(const std::vector<Index>& wanted) const;
};

}  // namespace detail
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/models/bert/batch.ipp"
#endif
