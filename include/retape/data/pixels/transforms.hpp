// The steps of an `Augmentation`: random crops, flips, colour jitter and erasing.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <utility>

#include "retape/data/augmentation.hpp"
#include "retape/data/pixels/image.hpp"
#include "retape/data/sample_random.hpp"

namespace retape::detail {

/// Draws a box inside height x width. It returns an empty box if ten draws in a row do not fit.
inline PixelBox random_box(Index height, Index width, const std::array<double, 2>& scale,
                           const std::array<double, 2>& ratio, data::SampleRandom& random) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = static_cast<double>(height * width) * random.uniform(scale[0], scale[1]);
    const double aspect = std::exp(random.uniform(std::log(ratio[0]), std::log(ratio[1])));
    PixelBox box{.height = std::llround(std::sqrt(area / aspect)),
                 .width = std::llround(std::sqrt(area * aspect))};
    if (box.height < 1 || box.height > height || box.width < 1 || box.width > width) continue;
    box.top = random.below(height - box.height + 1);
    box.left = random.below(width - box.width + 1);
    return box;
  }
  return {};
}

/// Draws a crop, or falls back on the largest central box whose ratio is allowed.
inline PixelBox random_crop(Index height, Index width, const data::Augmentation& augmentation,
                            data::SampleRandom& random) {
  PixelBox box =
      random_box(height, width, augmentation.crop_scale, augmentation.crop_ratio, random);
  if (box.height > 0) return box;
  const auto fit = [](double size, Index most) {
    return std::llround(std::clamp(size, 1.0, static_cast<double>(most)));
  };
  box.height = fit(static_cast<double>(width) / augmentation.crop_ratio[0], height);
  box.width = fit(static_cast<double>(height) * augmentation.crop_ratio[1], width);
  box.top = (height - box.height) / 2;
  box.left = (width - box.width) / 2;
  return box;
}

inline void flip_left_right(data::Image& image) {
  const Index channels = image.channels;
  for (Index y = 0; y < image.height; ++y) {
    std::uint8_t* left = image.pixels.data() + y * image.width * channels;
    std::uint8_t* right = left + (image.width - 1) * channels;
    for (; left < right; left += channels, right -= channels) {
      std::swap_ranges(left, left + channels, right);
    }
  }
}

enum class Jitter { brightness, contrast, saturation };

/// Scales each value's distance from black, from the image's mean grey, or from its pixel's grey.
inline void jitter(data::Image& image, Jitter kind, float factor) {
  const Index channels = image.channels;
  const Index count = image.height * image.width;
  std::uint8_t* pixels = image.pixels.data();
  const auto grey = [&](Index i) {
    return channels == 1 ? pixels[i] : luma(pixels[3 * i], pixels[3 * i + 1], pixels[3 * i + 2]);
  };
  float origin = 0;
  if (kind == Jitter::contrast) {
    Index total = 0;
    for (Index i = 0; i < count; ++i) total += grey(i);
    origin = static_cast<float>(total) / static_cast<float>(count);
  }
  for (Index i = 0; i < count; ++i) {
    if (kind == Jitter::saturation) origin = grey(i);
    for (std::uint8_t& value : std::span(pixels + i * channels, channels)) {
      const float moved = origin + factor * (static_cast<float>(value) - origin);
      value = static_cast<std::uint8_t>(std::clamp(moved + 0.5F, 0.0F, 255.0F));
    }
  }
}

/// Changes brightness, contrast and saturation, in a random order.
inline void jitter_colours(data::Image& image, const data::Augmentation& augmentation,
                           data::SampleRandom& random) {
  std::array<std::pair<Jitter, double>, 3> steps{{{Jitter::brightness, augmentation.brightness},
                                                  {Jitter::contrast, augmentation.contrast},
                                                  {Jitter::saturation, augmentation.saturation}}};
  for (Index i = 2; i > 0; --i) std::swap(steps[i], steps[random.below(i + 1)]);
  for (const auto& [kind, amount] : steps) {
    if (amount == 0) continue;
    jitter(image, kind, static_cast<float>(random.uniform(std::max(1 - amount, 0.0), 1 + amount)));
  }
}

inline void erase_randomly(std::span<float> chw, Index height, Index width,
                           const data::Augmentation& augmentation, data::SampleRandom& random) {
  if (random.uniform() >= augmentation.erase_probability) return;
  const PixelBox box =
      random_box(height, width, augmentation.erase_scale, augmentation.erase_ratio, random);
  for (Index plane = 0; plane < std::ssize(chw); plane += height * width) {
    for (Index y = box.top; y < box.top + box.height; ++y) {
      std::fill_n(chw.data() + plane + y * width + box.left, box.width, 0.0F);
    }
  }
}

}  // namespace retape::detail
