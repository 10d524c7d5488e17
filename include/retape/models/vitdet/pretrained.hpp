// The config.json and the stored names of ViTDet. Needs the CMake target retape::io.
#pragma once

#include <filesystem>

#include "retape/io/pretrained/format.hpp"
#include "retape/models/vit/pretrained.hpp"
#include "retape/models/vitdet/detector.hpp"

namespace retape::detail {

io::StoredNames vitdet_names();

/// transformers has no class for the detector, so it takes either export for the backbone.
io::PretrainedFormat vitdet_format(const models::VitDetConfig& config, bool with_detector);

}  // namespace retape::detail

namespace retape::models {

void config_fields(const io::ConfigFields& fields, VitDetConfig& config);

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const VitDet<T, Device>& model) {
  return detail::vitdet_format(model.config, /*with_detector=*/false);
}

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const VitDetForObjectDetection<T, Device>& model) {
  return detail::vitdet_format(model.config(), /*with_detector=*/true);
}

}  // namespace retape::models

namespace retape::io {

/// Reads the config.json of a ViTDet. For a plain ViT's folder, it returns `vitdet_from` of that
/// ViT's config.
models::VitDetConfig read_vitdet_config(const std::filesystem::path& folder);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/models/vitdet/pretrained.ipp"
#endif
