// Turns an image into a model's input, as transformers' image processors do.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/core/size2d.hpp"
#include "retape/data/augmentation.hpp"
#include "retape/data/pixels/image.hpp"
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

  /// Returns where a box of the image lies in the model's input. The result may reach beyond the
  /// input.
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

  /// The height and the width of the output.
  Index height() const { return do_center_crop ? crop_size.height : size.height; }
  Index width() const { return do_center_crop ? crop_size.width : size.width; }

  /// Changes the output's size. With a centre crop, the size before the crop changes in proportion.
  void set_output_size(Size2d new_size);

  /// Fits the mean and deviation to a model of 1 or 3 channels; for 1, it averages them.
  void set_channels(Index channels);

  /// Writes the input for evaluation into `chw`, which is [channels, height(), width()]. It has the
  /// image's channels, or may have 3 for a grey image.
  Placement prepare(const Image& image, std::span<float> chw) const;

  /// Writes the input for training, with random augmentation.
  Placement prepare(const Image& image, const Augmentation& augmentation, SampleRandom& random,
                    std::span<float> chw) const;

  /// Throws an Error that starts with `where` and names the first field that is out of range.
  void validate(std::string_view where = op) const;

 private:
  static constexpr std::string_view op = "ImageProcessor";
  static constexpr Index max_side = 8192;

  static void check_size(const TargetSize& sides, const char* name, std::string_view where);

  /// Checks the values against bounds that keep the output finite.
  static void check_values(std::span<const double> values, const char* name, double least,
                           std::string_view where);

  void check_arguments(const Image& image, std::span<float> chw) const;

  static Box edges_of(const detail::PixelBox& box);

  Image resize_and_crop(const Image& image, Box& region) const;

  void normalize(const Image& image, std::span<float> chw) const;
};

/// Resizes a whole image as Pillow does, with antialiasing.
Image resize(const Image& image, Size2d size, Resample resample = Resample::bilinear);

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/image_processor.ipp"
#endif
