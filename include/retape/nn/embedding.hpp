// A table of vectors that is indexed by ids.
#pragma once

#include <optional>

#include "retape/nn/init.hpp"
#include "retape/ops/indexing.hpp"

namespace retape::nn {

/// Ids of any shape to their rows of `weight`: [..., embedding_dim].
template <Floating T, DeviceTag Device = Cpu>
struct Embedding {
  Parameter<T, Device> weight;  ///< [num_embeddings, embedding_dim]
  std::optional<Index> padding_idx;

  Embedding() = default;

  /// Standard normal, but for the padding row, which starts at zero and gets a zero gradient.
  Embedding(Index num_embeddings, Index embedding_dim, std::optional<Index> padding = {})
      : weight(zeros<T, Device>({num_embeddings, embedding_dim})), padding_idx(padding) {
    require(!padding || (*padding >= 0 && *padding < num_embeddings), "Embedding", "padding_idx ",
            padding.value_or(0), " must be a row of ", weight.shape());
    const auto is_padding = arange<Index, Device>(num_embeddings) == padding.value_or(-1);
    weight.copy_(masked_fill(randn<Wide<T>, Device>(weight.shape()), is_padding.unsqueeze(1), 0));
  }

  void visit(auto& member) {
    member("weight", weight);
    member("padding_idx", padding_idx);
  }

  template <IndexTensor Ids>
  Tensor<T, Device> operator()(const Ids& ids) const {
    return embedding(ids, weight, padding_idx);
  }
};

}  // namespace retape::nn
