// The first layer of a vision transformer, which turns an image into tokens.
#pragma once

#include <cmath>

#include "retape/nn/init.hpp"
#include "retape/ops/linear.hpp"

namespace retape::nn {

/// Cuts images [batch, channels, height, width] into square patches and projects each, giving
/// [batch, patches, embed_dim]. It is a convolution whose stride is its size, so the pixels beyond
/// the last whole patch are left out.
template <Floating T, DeviceTag Device = Cpu>
struct PatchEmbedding {
  Parameter<T, Device> weight;  ///< [embed_dim, channels, patch_size, patch_size]
  Parameter<T, Device> bias;

  PatchEmbedding() = default;
  PatchEmbedding(Index channels, Index embed_dim, Index patch_size, bool with_bias = true)
      : weight(Parameter<T, Device>::zeros({embed_dim, channels, patch_size, patch_size})) {
    require(weight.numel() > 0, "PatchEmbedding", "every size of ", weight.shape(),
            " must be positive");
    const double bound = 1 / std::sqrt(static_cast<double>(channels * patch_size * patch_size));
    init::uniform_(weight, -bound, bound);
    if (!with_bias) return;
    bias = Parameter<T, Device>::zeros({embed_dim});
    init::uniform_(bias, -bound, bound);
  }

  void visit(auto& member) {
    member("weight", weight);
    member("bias", bias);
  }

  Tensor<T, Device> operator()(const Tensor<T, Device>& images) const {
    const Index channels = weight.size(1);
    const Index patch = weight.size(2);
    require(images.dim() == 4 && images.size(1) == channels, "PatchEmbedding", "images of shape ",
            images.shape(), " must be [batch, ", channels, ", height, width]");
    const Index batch = images.size(0);
    const Index rows = images.size(2) / patch;
    const Index columns = images.size(3) / patch;
    const auto patches = images.narrow(2, 0, rows * patch)
                             .narrow(3, 0, columns * patch)
                             .reshape({batch, channels, rows, patch, columns, patch})
                             .permute({0, 2, 4, 1, 3, 5})
                             .reshape({batch, rows * columns, channels * patch * patch});
    return linear(patches, weight.flatten(1), bias);
  }
};

}  // namespace retape::nn
