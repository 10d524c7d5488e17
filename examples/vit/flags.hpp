// train_vit's own flags.
#pragma once

#include <optional>

#include "../common/image_flags.hpp"

namespace trainer {

struct VitOptions : ImageOptions {
  std::optional<Index> patch_size;
};

inline void add_vit_flags(CLI::App& app, VitOptions& options) {
  add_image_flags(app, options);
  app.get_option("--crop-scale")
      ->default_str("")
      ->description(
          "The least area that a random crop keeps. Default: 0.08 from random weights, "
          "0.8 from pretrained ones");
  app.add_option("--patch-size", options.patch_size, "In pixels. Default: the model's")
      ->group(rt::cli::groups::files)
      ->check(whole_number(1));
}

}  // namespace trainer
