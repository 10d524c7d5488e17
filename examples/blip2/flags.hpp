// train_blip2's own flags.
#pragma once

#include <optional>
#include <string>

#include "../captions/flags.hpp"

namespace trainer {

struct Blip2Options : CaptionOptions {
  Blip2Options() { augmentation.crop_scale = {0.5, 1}; }

  std::string language_model;
  bool train_decoder = false;
  std::optional<std::string> prompt;
};

inline void add_blip2_flags(CLI::App& app, Blip2Options& options) {
  add_caption_flags(app, options, "32 of a caption");
  app.add_option("--language-model", options.language_model,
                 "An OPT's folder, for a --model without weights")
      ->group(rt::cli::groups::files)
      ->type_name("DIR");
  app.add_flag("--train-decoder", options.train_decoder, "Do not freeze the language model")
      ->take_last()
      ->group(rt::cli::groups::optimizer);
  app.add_option("--prompt", options.prompt,
                 "Goes before every caption, and is not learnt. Default: the model's");
}

}  // namespace trainer
