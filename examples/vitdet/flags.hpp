// The flags of train_vitdet.
#pragma once

#include <string>

#include "../common/annotation_files.hpp"
#include "../common/image_flags.hpp"

namespace trainer {

struct VitDetOptions : ImageOptions, ImageFolders {
  VitDetOptions() { augmentation.crop_scale = {0.5, 1}; }

  std::string exif_orientation = "apply";
};

inline void add_vitdet_flags(CLI::App& app, VitDetOptions& options) {
  add_image_flags(app, options);
  add_image_folder_flags(app, options);
  app.add_option("--exif-orientation", options.exif_orientation,
                 "apply if boxes were drawn on upright images, ignore if on the stored pixels")
      ->check(CLI::IsMember({"apply", "ignore"}));
}

}  // namespace trainer
