// The flags of the trainers that read images.
#pragma once

#include <optional>
#include <string>

#include <retape/core/size2d.hpp>
#include <retape/data/augmentation.hpp>

#include "program.hpp"

namespace trainer {

struct ImageOptions {
  std::optional<rt::Size2d> image_size{};
  rt::data::Augmentation augmentation{};
};

inline void add_image_flags(CLI::App& app, ImageOptions& options) {
  const CLI::Validator share = number("in [0, 1]", [](double x) { return x >= 0 && x <= 1; });
  rt::data::Augmentation& augmentation = options.augmentation;
  app.add_option_function<std::string>(
         "--image-size",
         [&](const std::string& text) {
           const std::size_t cross = text.find('x');
           const std::string height = text.substr(0, cross);
           const std::string width = text.substr(cross + 1);  // all of it, if there is no x
           for (const std::string& side : {height, width}) {
             const std::string complaint = whole_number(1, 8192)(side);
             rt::require(complaint.empty(), "--image-size", "a side ", complaint);
           }
           options.image_size.emplace(std::stod(height), std::stod(width));
         },
         "In pixels: a side, or a height and a width")
      ->type_name("N|HxW");
  app.add_option("--crop-scale", augmentation.crop_scale[0],
                 "The least area that a random crop keeps")
      ->check(number("in (0, 1]", [](double x) { return x > 0 && x <= 1; }));
  app.add_option("--flip", augmentation.flip_probability, "The share of images that are mirrored")
      ->check(share);
  app.add_option_function<double>(
         "--color-jitter",
         [&](double amount) {
           augmentation.brightness = augmentation.contrast = augmentation.saturation = amount;
         },
         "The most that brightness, contrast and saturation change. Default: 0")
      ->check(share);
  app.add_option("--random-erasing", augmentation.erase_probability,
                 "The share of images that lose a rectangle")
      ->check(share);
}

}  // namespace trainer
