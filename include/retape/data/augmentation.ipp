#pragma once

#include <array>
#include <string_view>

#include "retape/core/error.hpp"
#include "retape/data/augmentation.hpp"
#include "retape/data/pixels/image.hpp"

namespace retape::data {

RETAPE_INLINE void Augmentation::validate() const {
  constexpr std::string_view op = "Augmentation";
  const auto check_range = [&](const char* name, const std::array<double, 2>& range, double most) {
    require(0 < range[0] && range[0] <= range[1] && range[1] <= most, op, name, " is {", range[0],
            ", ", range[1], "}, but it needs 0 < low <= high <= ", most);
  };
  const auto check_amount = [&](const char* name, double amount, double most) {
    require(0 <= amount && amount <= most, op, name, " is ", amount, ", but it must be from 0 to ",
            most);
  };
  check_range("crop_scale", crop_scale, 1);
  check_range("crop_ratio", crop_ratio, detail::max_image_side);
  check_range("erase_scale", erase_scale, 1);
  check_range("erase_ratio", erase_ratio, detail::max_image_side);
  check_amount("flip_probability", flip_probability, 1);
  check_amount("erase_probability", erase_probability, 1);
  check_amount("brightness", brightness, 255);
  check_amount("contrast", contrast, 255);
  check_amount("saturation", saturation, 255);
}

}  // namespace retape::data
