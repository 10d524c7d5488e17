// Picks one token of each sequence, for a block whose other results nobody reads.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "retape/nn/attention_mask.hpp"
#include "retape/ops/sequences.hpp"

namespace retape {

namespace nn {
/// Which token of each sequence a head reads.
enum class Token : std::uint8_t { first, last };
}  // namespace nn

namespace detail {

template <Floating T, DeviceTag Device>
void check_one_token(const Shape& shape, nn::Token token,
                     const nn::AttentionMask<T, Device>& mask) {
  constexpr std::string_view name = "TransformerBlock";
  if (mask.offsets.defined()) return check_packed(shape, mask.offsets, name, "the input");
  require(
      token == nn::Token::first || !mask.key_padding_mask.defined(), name,
      "the last position of a padded row may be padding; pack the batch to read its last token");
  if (!mask.bias.defined() || mask.bias.dim() < 2) return;
  require(mask.bias.size(-2) == 1 || mask.bias.size(-2) == shape[1], name, "a bias of shape ",
          mask.bias.shape(), " must have one row, or one for each of the ", shape[1], " tokens");
}

template <Floating T, DeviceTag Device>
class OneToken {
  using Values = Tensor<T, Device>;

 public:
  OneToken(nn::Token token, const SequenceOffsets& offsets) : first_(token == nn::Token::first) {
    if (!offsets.defined()) return;
    std::vector<Index> rows;
    std::vector<Index> counts;
    for (Index k = 0; k < offsets.count(); ++k) {
      counts.push_back(std::min<Index>(offsets.length(k), 1));
      if (counts.back() > 0) rows.push_back(first_ ? offsets.start(k) : offsets.start(k + 1) - 1);
    }
    rows_ = index_tensor<Device>(rows);
    picked_ = SequenceOffsets::from_lengths(counts);
  }

  /// The chosen tokens, as a batch of the same kind. An empty sequence has none.
  Values pick(const Values& x) const {
    return picked_.defined() ? index_select(x, 0, rows_) : along(1, x);
  }

  /// What the picked tokens see of all tokens.
  nn::AttentionMask<T, Device> mask_for(nn::AttentionMask<T, Device> mask) const {
    mask.context_offsets = mask.offsets;
    mask.offsets = picked_;
    mask.is_causal = mask.is_causal && first_;
    if (mask.bias.defined() && mask.bias.dim() >= 2) mask.bias = along(-2, mask.bias);
    return mask;
  }

  /// [sequences, width] from picked tokens. An empty sequence gets zeros.
  Values as_rows(const Values& picked) const {
    if (picked_.defined()) {
      return picked_.tokens() == picked_.count() ? picked : cast<T>(sequence_sum(picked, picked_));
    }
    const Shape shape{picked.size(0), picked.size(2)};
    require(picked.size(1) == 1 || shape[0] == 0, "TransformerBlock",
            "sequences of length 0 have no token to read");
    return picked.reshape(shape);
  }

 private:
  Values along(Index axis, const Values& x) const {
    const Index count = std::min<Index>(x.size(axis), 1);
    return x.narrow(axis, first_ ? 0 : x.size(axis) - count, count);
  }

  bool first_;
  Tensor<Index, Device> rows_;
  SequenceOffsets picked_;
};

}  // namespace detail
}  // namespace retape
