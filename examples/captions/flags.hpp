// The flags of the trainers that read images with captions.
#pragma once

#include <string>

#include <retape/data/web_dataset.hpp>

#include "../common/annotation_files.hpp"
#include "../common/image_flags.hpp"
#include "../common/tokenizer_folder.hpp"

namespace trainer {

struct CaptionOptions : ImageOptions, TextOptions, ImageFolders {
  Index shuffle_buffer = rt::data::WebDatasetOptions{}.shuffle_buffer;
  std::string caption_lines = "join";
};

inline void add_caption_flags(CLI::App& app, CaptionOptions& options,
                              const std::string& usual_length) {
  add_image_flags(app, options);
  add_text_flags(app, options, usual_length);
  add_image_folder_flags(app, options);
  app.add_option("--shuffle-buffer", options.shuffle_buffer,
                 "Samples of tar shards that are shuffled at a time")
      ->check(whole_number(1));
  app.add_option("--caption-lines", options.caption_lines,
                 "Whether the lines of a shard's text are one caption, or one each")
      ->check(CLI::IsMember({"join", "split"}));
}

}  // namespace trainer
