// train_clip's own flags.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "../captions/flags.hpp"

namespace trainer {

struct ClipOptions : CaptionOptions {
  ClipOptions() { augmentation = {.crop_scale = {0.9, 1}, .flip_probability = 0}; }

  bool lock_image = false;
  Index unlocked_groups = 0;
  bool local_loss = false;
  std::optional<Index> chunk_size;
  std::string class_names;
  std::vector<std::string> prompts;
};

inline void add_clip_flags(CLI::App& app, ClipOptions& options) {
  add_caption_flags(app, options, "the model's");
  CLI::Option* lock = app.add_flag("--lock-image", options.lock_image, "Freeze the image tower")
                          ->take_last()
                          ->group(rt::cli::groups::optimizer);
  app.add_option("--lock-image-unlocked-groups", options.unlocked_groups,
                 "But for its last N groups: the projection, the last block, and so on")
      ->group(rt::cli::groups::optimizer)
      ->needs(lock)
      ->check(whole_number(0));
  app.add_flag("--local-loss", options.local_loss, "Score only each rank's own pairs against all")
      ->take_last()
      ->group(rt::cli::groups::steps);
  app.add_option("--chunk-size", options.chunk_size,
                 "Pairs encoded at a time; the gradients are the same. Default: --batch-size")
      ->group(rt::cli::groups::execution)
      ->check(whole_number(1));
  CLI::Option* names = app.add_option("--class-names", options.class_names,
                                      "One on each line, for zero-shot accuracy on .cls files")
                           ->group(rt::cli::groups::files)
                           ->type_name("FILE");
  app.add_option("--prompt", options.prompts,
                 "A caption with {} for a class; may be repeated. Default: a photo of a {}.")
      ->group(rt::cli::groups::files)
      ->default_str("")
      ->needs(names)
      ->take_all();
}

}  // namespace trainer
