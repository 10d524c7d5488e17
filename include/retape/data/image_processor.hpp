// From an image to a model's input, as transformers' image processors do it.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/core/size2d.hpp"
#include "retape/data/augmentation.hpp"
#include "retape/data/pixels/image.hpp"
#include "retape/data/pixels/resize.hpp"
#include "retape/data/sample_random.hpp"
#include "retape/vision/boxes.hpp"

namespace retape::data {

/// Either a height and a width, or the length of the shorter side.
struct TargetSize {
  Index height = 0;
  Index width = 0;
  Index shortest_edge = 0;

  bool operator==(const TargetSize&) const = default;
};

/// Which part of an image became the model's input.
struct Placement {
  Box region;
  Size2d output;
  bool mirrored = false;

  /// Where a box of the image lies in the input. It may reach beyond that.
  Box operator()(const Box& box) const {
    const auto width = static_cast<double>(output.width);
    const double across = width / region.width();
    const double down = static_cast<double>(output.height) / region.height();
    const double left = (box.left - region.left) * across;
    const double right = (box.right - region.left) * across;
    return {mirrored ? width - right : left, (box.top - region.top) * down,
            mirrored ? width - left : right, (box.bottom - region.top) * down};
  }
};

/// The fields are those of preprocessor_config.json, in the order in which they apply.
struct ImageProcessor {
  std::string image_processor_type = "ViTImageProcessor";
  bool do_resize = true;
  TargetSize size{224, 224};
  Resample resample = Resample::bilinear;
  bool do_center_crop = false;
  TargetSize crop_size{224, 224};
  bool do_rescale = true;
  double rescale_factor = 1.0 / 255;
  bool do_normalize = true;
  std::vector<double> image_mean{0.5, 0.5, 0.5};  ///< one value per channel, or one for all
  std::vector<double> image_std{0.5, 0.5, 0.5};

  bool operator==(const ImageProcessor&) const = default;

  /// Of the output.
  Index height() const { return do_center_crop ? crop_size.height : size.height; }
  Index width() const { return do_center_crop ? crop_size.width : size.width; }

  /// With a centre crop, the size before the crop changes in proportion.
  void set_output_size(Size2d new_size) {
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

  /// Fits the mean and deviation to a model of 1 or 3 channels; for 1, it averages them.
  void set_channels(Index channels) {
    validate();
    require(channels == 1 || channels == 3, op, "channels must be 1 or 3, but it is ", channels);
    for (std::vector<double>* values : {&image_mean, &image_std}) {
      if (std::ssize(*values) == channels) continue;
      const std::vector<double>& old = *values;
      *values =
          std::vector<double>(channels, channels == 3 ? old[0] : (old[0] + old[1] + old[2]) / 3);
    }
  }

  /// For evaluation. `chw` is [channels, height(), width()], with the image's channels, or with 3
  /// for a grey image.
  Placement prepare(const Image& image, std::span<float> chw) const {
    check_arguments(image, chw);
    Placement placement{{}, {height(), width()}};
    normalize(resize_and_crop(image, placement.region), chw);
    return placement;
  }

  /// For training.
  Placement prepare(const Image& image, const Augmentation& augmentation, SampleRandom& random,
                    std::span<float> chw) const {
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

  /// Throws an Error that starts with `where` and names the first field that is out of range.
  void validate(std::string_view where = op) const {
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

 private:
  static constexpr std::string_view op = "ImageProcessor";
  static constexpr Index max_side = 8192;

  static void check_size(const TargetSize& sides, const char* name, std::string_view where) {
    require(
        std::min(sides.height, sides.width) >= 1 && std::max(sides.height, sides.width) <= max_side,
        where, name, " has height ", sides.height, " and width ", sides.width,
        ", but each must be from 1 to ", max_side);
  }

  /// The bounds keep the output finite.
  static void check_values(std::span<const double> values, const char* name, double least,
                           std::string_view where) {
    require(values.size() == 1 || values.size() == 3, where, name, " has ", values.size(),
            " values, not 1 or 3");
    for (const double value : values) {
      require(value >= least && value <= 1e6, where, name, " has ", value, ", but it must be from ",
              least, " to 1e+06");
    }
  }

  void check_arguments(const Image& image, std::span<float> chw) const {
    validate();
    require(std::min(image.height, image.width) >= 1 &&
                std::max(image.height, image.width) <= detail::max_image_side &&
                (image.channels == 1 || image.channels == 3) &&
                std::ssize(image.pixels) == image.height * image.width * image.channels,
            op, "got an image of [", image.height, ", ", image.width, ", ", image.channels, "] in ",
            image.pixels.size(), " bytes, but it needs sides from 1 to ", detail::max_image_side,
            ", 1 or 3 channels, and a byte for each value");
    const Index plane = height() * width();
    require(std::ssize(chw) == image.channels * plane || std::ssize(chw) == 3 * plane, op,
            "the output has ", chw.size(), " elements, not [", image.channels, ", ", height(), ", ",
            width(), "]");
    const auto uniform = [](const std::vector<double>& values) {
      return std::ranges::count(values, values[0]) == std::ssize(values);
    };
    require(std::ssize(chw) > plane || !do_normalize || (uniform(image_mean) && uniform(image_std)),
            op,
            "the output has one channel, but image_mean or image_std has three different values");
  }

  static Box edges_of(const detail::PixelBox& box) {
    return {static_cast<double>(box.left), static_cast<double>(box.top),
            static_cast<double>(box.left + box.width), static_cast<double>(box.top + box.height)};
  }

  Image resize_and_crop(const Image& image, Box& region) const {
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

  void normalize(const Image& image, std::span<float> chw) const {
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
};

}  // namespace retape::data
