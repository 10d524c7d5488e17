// Reads and writes preprocessor_config.json. Needs nlohmann-json (the CMake target retape::io).
#pragma once

#include <filesystem>
#include <string>

#include "retape/data/image_processor.hpp"

namespace retape::data {

/// Whether a Hugging Face model's folder has settings for `read_image_processor`, in either file.
bool has_image_processor(const std::filesystem::path& folder);

/// The defaults of one of transformers' processors. `family` is ViT, DeiT, CLIP, Blip or Bit.
ImageProcessor default_image_processor(const std::string& family);

/// Reads the settings in a Hugging Face model's folder.
ImageProcessor read_image_processor(const std::filesystem::path& folder);

/// The text of a preprocessor_config.json. With a mean for each of three channels, it has
/// transformers convert images to RGB, as read_image does.
std::string to_json(const ImageProcessor& processor);

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/image_processor_config.ipp"
#endif
