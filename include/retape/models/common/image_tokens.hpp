// Turns images into the tokens that CLIP's and BLIP-2's image towers start from.
#pragma once

#include <string_view>

#include "retape/models/common/position_grid.hpp"
#include "retape/nn/patch_embedding.hpp"

namespace retape::detail {

/// The stem of CLIP's and BLIP-2's image towers: a class token and the patches, with positions.
template <Floating T, DeviceTag Device>
Tensor<T, Device> image_tokens(const Tensor<T, Device>& images, Index image_size,
                               const nn::PatchEmbedding<T, Device>& patches,
                               const Parameter<T, Device>& class_token,
                               const Parameter<T, Device>& positions, std::string_view model) {
  const Shape image{patches.weight.size(1), image_size, image_size};
  require(images.dim() == 4 && images.shape().slice(1, 4) == image, model, "images of shape ",
          images.shape(), " must be a batch of ", image, "; for another size, call resize");
  const Tensor<T, Device> x = patches(images);
  const Tensor<T, Device> table = positions;
  return concat({class_token.expand({x.size(0), 1, x.size(2)}), x}, 1) + table;
}

}  // namespace retape::detail
