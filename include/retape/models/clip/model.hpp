// CLIP (Radford et al., 2021, "Learning Transferable Visual Models From Natural Language
// Supervision"), with the parameter names of Hugging Face's.
#pragma once

#include <cmath>
#include <utility>

#include "retape/models/clip/towers.hpp"
#include "retape/nn/module.hpp"
#include "retape/ops/statistics.hpp"
#include "retape/tensor/unary.hpp"

namespace retape::models {

/// Maps images and texts to unit vectors in one space, as transformers' CLIPModel does. The vectors
/// and the logit scale have the wide type. `dist::contrastive_loss` is its loss.
template <Floating T, DeviceTag Device = Cpu>
struct Clip {
  using Embeddings = Tensor<Wide<T>, Device>;

  ClipConfig config;
  Parameter<Wide<T>, Device> logit_scale;  ///< the logarithm of the factor on the cosines
  detail::ClipTextTower<T, Device> text_model;
  detail::ClipImageTower<T, Device> vision_model;
  nn::Linear<T, Device> visual_projection, text_projection;

  Clip() = default;

  explicit Clip(ClipConfig settings)
      : config(std::move(settings)),
        logit_scale(full<Wide<T>, Device>({}, config.logit_scale_init_value)),
        text_model(config.text_config),
        vision_model(config.vision_config),
        visual_projection(projection_from(config.vision_config.hidden_size)),
        text_projection(projection_from(config.text_config.hidden_size)) {}

  void visit(auto& member) {
    member("config", config);
    member("logit_scale", logit_scale);
    member("text_model", text_model);
    member("vision_model", vision_model);
    member("visual_projection", visual_projection);
    member("text_projection", text_projection);
  }

  /// Maps [batch, channels, height, width] to [batch, projection_dim].
  Embeddings embed_images(const Tensor<T, Device>& images) const {
    return normalize(cast<Wide<T>>(visual_projection(vision_model(images, config))));
  }

  /// Maps [batch, length] to [batch, projection_dim]. Rows are padded on the right, with any token.
  Embeddings embed_texts(const Tensor<Index, Device>& input_ids) const {
    return project_texts(text_model(input_ids, config));
  }

  /// The host reads the ids to find the texts' ends, so ids that it holds spare it a wait.
  Embeddings embed_texts(const Tensor<Index, Cpu>& input_ids) const
    requires(!std::same_as<Device, Cpu>)
  {
    return project_texts(text_model(input_ids, config));
  }

  /// Returns the scaled cosines, [images, texts].
  Embeddings operator()(const Tensor<T, Device>& images,
                        const Tensor<Index, Device>& input_ids) const {
    const Embeddings rows = embed_images(images) * exp(logit_scale);
    return linear(rows, embed_texts(input_ids));
  }

  /// Keeps the factor on the cosines between 1 and 100. Call it after each step.
  void clamp_logit_scale() { logit_scale.clamp_(0, std::log(100.0)); }

  /// Freezes the image tower but for its last groups, which are OpenCLIP's: the stem; each block
  /// but the last; the last block with the final norm; the projection.
  void lock_image(Index unlocked_groups = 0) {
    const Index blocks = std::ssize(vision_model.blocks);
    require(unlocked_groups >= 0 && unlocked_groups <= blocks + 2, "lock_image", "the tower has ",
            blocks + 2, " groups, so ", unlocked_groups, " cannot be unlocked");
    if (unlocked_groups == blocks + 2) return;
    if (unlocked_groups < 1) nn::freeze(visual_projection);
    if (unlocked_groups < 2) nn::freeze(vision_model.norm);
    for (Index k = 0; k < std::min(blocks, blocks + 1 - unlocked_groups); ++k) {
      nn::freeze(vision_model.blocks[k]);
    }
    nn::freeze(vision_model.class_token);
    nn::freeze(vision_model.patches);
    nn::freeze(vision_model.positions);
    nn::freeze(vision_model.first_norm);
  }

  /// Works as `Vit::resize` does, for square images.
  void resize(Index image_size) {
    ClipVisionConfig& vision = config.vision_config;
    detail::resize_positions(vision_model.positions,
                             detail::patch_grid(vision.image_size, vision.patch_size, "Clip"),
                             detail::patch_grid(image_size, vision.patch_size, "Clip"));
    vision.image_size = image_size;
  }

 private:
  Embeddings project_texts(const Tensor<T, Device>& ends) const {
    return normalize(cast<Wide<T>>(text_projection(ends)));
  }

  nn::Linear<T, Device> projection_from(Index width) const {
    nn::Linear<T, Device> layer(width, config.projection_dim, false);
    nn::init::normal_(layer.weight, 0, detail::inverse_root(width));
    return layer;
  }
};

}  // namespace retape::models
