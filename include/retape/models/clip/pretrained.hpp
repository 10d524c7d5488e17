// The config.json of CLIP. Needs the CMake target retape::io.
#pragma once

#include <filesystem>

#include "retape/io/pretrained/format.hpp"
#include "retape/models/clip/model.hpp"

namespace retape::models {

void config_fields(const io::ConfigFields& fields, ClipConfig& config);

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const Clip<T, Device>& model) {
  return {{model.config, "CLIPModel"}};
}

}  // namespace retape::models

namespace retape::io {

/// Reads the config.json of a CLIP. Absent keys get transformers' defaults.
models::ClipConfig read_clip_config(const std::filesystem::path& folder);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/models/clip/pretrained.ipp"
#endif
