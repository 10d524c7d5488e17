#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "retape/data/image_processor.hpp"
#include "retape/data/pixels/resize.hpp"
#include "retape/data/pixels/transforms.hpp"

namespace retape::data {

RETAPE_INLINE void ImageProcessor::set_output_size(Size2d new_size) {
  validate();
  const TargetSize output{new_size.height, new_size.width};
  check_size(output, "the output size", op);
  if (!do_center_crop) {
    size = output;
    return;
  }
  const auto scaled = [](Index side, Index to, Index from) {
    return (side * to + from - 1) / from;
  };
  size = {scaled(size.height, new_size.height, height()),
          scaled(size.width, new_size.width, width()),
          std::max(scaled(size.shortest_edge, new_size.height, height()),
                   scaled(size.shortest_edge, new_size.width, width()))};
  crop_size = output;
}

RETAPE_INLINE void ImageProcessor::set_channels(Index channels) {
  validate();
  require(channels == 1 || channels == 3, op, "channels must be 1 or 3, but it is ", channels);
  for (std::vector<double>* values : {&image_mean, &image_std}) {
    if (std::ssize(*values) == channels) continue;
    const std::vector<double>& old = *values;
    *values =
        std::vector<double>(channels, channels == 3 ? old[0] : (old[0] + old[1] + old[2]) / 3);
  }
}

RETAPE_INLINE Placement ImageProcessor::prepare(const Image& image, std::span<float> chw) const {
  check_arguments(image, chw);
  Placement placement{{}, {height(), width()}};
  normalize(resize_and_crop(image, placement.region), chw);
  return placement;
}

RETAPE_INLINE Placement ImageProcessor::prepare(const Image& image,
                                                const Augmentation& augmentation,
                                                SampleRandom& random, std::span<float> chw) const {
  check_arguments(image, chw);
  augmentation.validate();
  Placement placement{{}, {height(), width()}};
  Image result;
  if (augmentation.random_crop) {
    const detail::PixelBox crop =
        detail::random_crop(image.height, image.width, augmentation, random);
    result =
        detail::resize_image(image, crop, height(), width(), {0, 0, height(), width()}, resample);
    placement.region = edges_of(crop);
  } else {
    result = resize_and_crop(image, placement.region);
  }
  placement.mirrored = random.uniform() < augmentation.flip_probability;
  if (placement.mirrored) detail::flip_left_right(result);
  detail::jitter_colours(result, augmentation, random);
  normalize(result, chw);
  detail::erase_randomly(chw, height(), width(), augmentation, random);
  return placement;
}

RETAPE_INLINE void ImageProcessor::validate(std::string_view where) const {
  if (size.shortest_edge == 0) {
    check_size(size, "size", where);
  } else {
    require(size.height == 0 && size.width == 0, where,
            "size has both a shortest_edge and a height or width");
    check_size({size.shortest_edge, size.shortest_edge}, "size.shortest_edge", where);
    require(
        do_center_crop, where,
        "size.shortest_edge needs do_center_crop, or the images of a batch would differ in size");
  }
  if (do_center_crop) check_size(crop_size, "crop_size", where);
  require(resample == Resample::bilinear || resample == Resample::bicubic, where, "resample is ",
          static_cast<int>(resample), ", but only 2 (bilinear) and 3 (bicubic) are supported");
  check_values({&rescale_factor, 1}, "rescale_factor", 1e-6, where);
  check_values(image_mean, "image_mean", -1e6, where);
  check_values(image_std, "image_std", 1e-6, where);
}

RETAPE_INLINE void ImageProcessor::check_size(const TargetSize& sides, const char* name,
                                              std::string_view where) {
  require(
      std::min(sides.height, sides.width) >= 1 && std::max(sides.height, sides.width) <= max_side,
      where, name, " has height ", sides.height, " and width ", sides.width,
      ", but each must be from 1 to ", max_side);
}

RETAPE_INLINE void ImageProcessor::check_values(std::span<const double> values, const char* name,
                                                double least, std::string_view where) {
  require(values.size() == 1 || values.size() == 3, where, name, " has ", values.size(),
          " values, not 1 or 3");
  for (const double value : values) {
    require(value >= least && value <= 1e6, where, name, " has ", value, ", but it must be from ",
            least, " to 1e+06");
  }
}

RETAPE_INLINE void ImageProcessor::check_arguments(const Image& image, std::span<float> chw) const {
  validate();
  detail::check_image(image, op);
  const Index plane = height() * width();
  require(std::ssize(chw) == image.channels * plane || std::ssize(chw) == 3 * plane, op,
          "the output has ", chw.size(), " elements, not [", image.channels, ", ", height(), ", ",
          width(), "]");
  const auto uniform = [](const std::vector<double>& values) {
    return std::ranges::count(values, values[0]) == std::ssize(values);
  };
  require(std::ssize(chw) > plane || !do_normalize || (uniform(image_mean) && uniform(image_std)),
          op, "the output has one channel, but image_mean or image_std has three different values");
}

RETAPE_INLINE Box ImageProcessor::edges_of(const detail::PixelBox& box) {
  return {static_cast<double>(box.left), static_cast<double>(box.top),
          static_cast<double>(box.left + box.width), static_cast<double>(box.top + box.height)};
}

RETAPE_INLINE Image ImageProcessor::resize_and_crop(const Image& image, Box& region) const {
  TargetSize resized = do_resize ? size : TargetSize{image.height, image.width};
  if (resized.shortest_edge > 0) {
    const Index shorter = std::min(image.height, image.width);
    resized.height = image.height * resized.shortest_edge / shorter;
    resized.width = image.width * resized.shortest_edge / shorter;
  }
  require(do_center_crop || resized == size, op, "do_resize is off, so images must be ", width(),
          "x", height(), ", but one is ", image.width, "x", image.height);
  // The shift rounds down also where the crop overhangs.
  const detail::PixelBox centre{(resized.height - height()) >> 1, (resized.width - width()) >> 1,
                                height(), width()};
  region = edges_of(centre).resized({resized.height, resized.width}, {image.height, image.width});
  return detail::resize_image(image, {0, 0, image.height, image.width}, resized.height,
                              resized.width, centre, resample);
}

RETAPE_INLINE void ImageProcessor::normalize(const Image& image, std::span<float> chw) const {
  const Index plane = height() * width();
  for (Index c = 0; c * plane < std::ssize(chw); ++c) {
    const auto mean = static_cast<float>(do_normalize ? image_mean[c % image_mean.size()] : 0);
    const auto deviation = static_cast<float>(do_normalize ? image_std[c % image_std.size()] : 1);
    std::array<float, 256> table{};
    for (int byte = 0; byte < 256; ++byte) {
      table[byte] =
          (static_cast<float>(do_rescale ? byte * rescale_factor : byte) - mean) / deviation;
    }
    const std::uint8_t* in = image.pixels.data() + c % image.channels;
    float* out = chw.data() + c * plane;
    for (Index i = 0; i < plane; ++i) out[i] = table[in[i * image.channels]];
  }
}

RETAPE_INLINE Image resize(const Image& image, Size2d size, Resample resample) {
  detail::check_image(image, "resize");
  require(std::min(size.height, size.width) >= 1 &&
              std::max(size.height, size.width) <= detail::max_image_side,
          "resize", "the size is [", size.height, ", ", size.width,
          "], but each side must be from 1 to ", detail::max_image_side);
  return detail::resize_image(image, {0, 0, image.height, image.width}, size.height, size.width,
                              {0, 0, size.height, size.width}, resample);
}

}  // namespace retape::data
