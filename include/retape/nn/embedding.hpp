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
      : weight(Parameter<T, Device>::zeros({num_embeddings, embedding_dim})), padding_idx(padding) {
    init::embedding_(weight, 1, padding);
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
