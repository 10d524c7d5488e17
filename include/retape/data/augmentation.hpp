// Random changes to a training image, drawn from the same distributions as torchvision's.
#pragma once

#include <array>

#include "retape/core/macros.hpp"

namespace retape::data {

/// Ranges are {low, high}. A scale is a share of the image's area; a ratio is width over height.
struct Augmentation {
  bool random_crop = true;  ///< if not, the image is resized and cropped as for evaluation
  std::array<double, 2> crop_scale{0.08, 1};
  std::array<double, 2> crop_ratio{3.0 / 4, 4.0 / 3};
  double flip_probability = 0.5;  ///< of a flip from left to right
  double brightness = 0;          ///< b gives a factor from max(0, 1 - b) to 1 + b
  double contrast = 0;
  double saturation = 0;
  double erase_probability = 0;  ///< of zeroing one rectangle, after normalising
  std::array<double, 2> erase_scale{0.02, 0.33};
  std::array<double, 2> erase_ratio{0.3, 3.3};

  /// Throws an Error that names the first field that is out of range.
  void validate() const;
};

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/augmentation.ipp"
#endif
