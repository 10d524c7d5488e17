// ViTDet's simple feature pyramid, and one dense head for its five levels.
#pragma once

#include <array>
#include <cmath>
#include <vector>

#include "retape/models/vitdet/fcos.hpp"
#include "retape/models/vitdet/model.hpp"
#include "retape/ops/pooling.hpp"

namespace retape {
namespace detail {

/// Every level comes from the backbone's last map. Channels are last.
template <Floating T, DeviceTag Device>
struct FeaturePyramid {
  nn::ConvTranspose2d<T, Device> twice, first_of_four, second_of_four;
  nn::LayerNorm<T, Device> between;
  std::vector<NormedConv<T, Device>> laterals, outputs;

  FeaturePyramid() = default;

  FeaturePyramid(Index width, Index channels)
      : twice(doubling(width)),
        first_of_four(doubling(width)),
        second_of_four(doubling(width / 2)),
        between(width / 2, 1e-6) {
    for (const Index from : {width / 4, width / 2, width, width}) {
      laterals.emplace_back(from, channels, 1);
      outputs.emplace_back(channels, channels, 3);
    }
  }

  void visit(auto& member) {
    member("up4.0", first_of_four);
    member("up4.norm", between);
    member("up4.1", second_of_four);
    member("up2", twice);
    member("laterals", laterals);
    member("outputs", outputs);
  }

  /// Computes one of the levels 0 to 3. The caller takes level 4 as every other cell of level 3.
  Tensor<T, Device> operator()(Tensor<T, Device> x, std::size_t level) const {
    if (level == 0) x = second_of_four(gelu(between(first_of_four(x))));
    if (level == 1) x = twice(x);
    if (level == 3) x = max_pool2d(x, 2, {.ceil_mode = true, .channels_last = true});
    return outputs[level](laterals[level](x));
  }

 private:
  static nn::ConvTranspose2d<T, Device> doubling(Index from) {
    return {from, from / 2, 2, {.stride = 2, .channels_last = true}};
  }
};

template <Floating T, DeviceTag Device>
struct DenseHead {
  std::vector<NormedConv<T, Device>> tower;
  nn::Conv2d<T, Device> classes;
  nn::Conv2d<T, Device> boxes;  ///< four distances and the centerness

  DenseHead() = default;

  explicit DenseHead(const models::VitDetConfig& config)
      : classes(config.pyramid_channels, config.num_labels, 1, {.channels_last = true}),
        boxes(config.pyramid_channels, 5, 1, {.channels_last = true}) {
    for (Index layer = 0; layer < config.head_layers; ++layer) {
      tower.emplace_back(config.pyramid_channels, config.pyramid_channels, 3);
    }
    initialize_normally<T, Device>(*this, 0.01);
    nn::init::constant_(classes.bias, -std::log(99.0));  // nearly every cell is background
  }

  void visit(auto& member) {
    member("tower", tower);
    member("classes", classes);
    member("boxes", boxes);
  }

  /// Returns a level's logits, distances and centerness, [batch, cells, ...] in the wide type.
  std::array<Tensor<Wide<T>, Device>, 3> operator()(Tensor<T, Device> x, double stride) const {
    for (const auto& layer : tower) {
      x = layer(x);
      relu_(x);
    }
    const Tensor<Wide<T>, Device> raw = cast<Wide<T>>(boxes(x)).flatten(1, 2);
    return {cast<Wide<T>>(classes(x)).flatten(1, 2), softplus(raw.narrow(2, 0, 4)) * (4 * stride),
            raw.select(2, 4)};
  }
};

}  // namespace detail

namespace models {

/// Describes the five levels for images of this size: strides of 4 to 64 pixels, with patches
/// of 16.
std::vector<PyramidLevel> pyramid_levels(const VitDetConfig& config, Size2d image_size);

/// Maps images to the predictions that `fcos_loss` and `detect` take. The backbone has
/// VitDetModel's names, and the rest is under `detector.`.
template <Floating T, DeviceTag Device = Cpu>
struct VitDetForObjectDetection {
  VitDet<T, Device> backbone;
  detail::FeaturePyramid<T, Device> pyramid;
  detail::DenseHead<T, Device> head;

  VitDetForObjectDetection() = default;

  explicit VitDetForObjectDetection(const VitDetConfig& settings)
      : backbone(settings),
        pyramid(settings.hidden_size, settings.pyramid_channels),
        head(settings) {
    detail::check_labels(settings.num_labels, settings.id2label, "VitDetForObjectDetection");
  }

  const VitDetConfig& config() const { return backbone.config; }

  void visit(auto& member) {
    member("", backbone);
    member("detector.pyramid", pyramid);
    member("detector.head", head);
  }

  FcosOutput<Wide<T>, Device> operator()(const Tensor<T, Device>& images) const {
    const Tensor<T, Device> map = backbone(images).permute({0, 2, 3, 1});
    const Size2d size(images.size(2), images.size(3));
    const std::vector<PyramidLevel> levels = pyramid_levels(config(), size);
    std::array<std::vector<Tensor<Wide<T>, Device>>, 3> parts;
    const auto predict = [&](const Tensor<T, Device>& features, std::size_t level) {
      const auto results = head(features, levels[level].stride);
      for (std::size_t k = 0; k < parts.size(); ++k) parts[k].push_back(results[k]);
    };
    for (std::size_t level = 0; level < 4; ++level) {
      checkpoint(
          [&] {
            const Tensor<T, Device> features = pyramid(map, level);
            predict(features, level);
            if (level < 3) return;
            predict(features.slice(1, 0, features.size(1), 2).slice(2, 0, features.size(2), 2), 4);
          },
          {.enabled = config().gradient_checkpointing});
    }
    return {concat(parts[0], 1), concat(parts[1], 1), concat(parts[2], 1), levels, size};
  }
};

}  // namespace models
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/models/vitdet/detector.ipp"
#endif
