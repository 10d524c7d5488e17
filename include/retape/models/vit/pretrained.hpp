// The config.json and the stored names of ViT and DINOv2. Needs the CMake target retape::io.
#pragma once

#include <filesystem>

#include "retape/io/pretrained/format.hpp"
#include "retape/models/vit/model.hpp"

namespace retape::detail {

io::StoredNames vit_names();

/// `head` ends the name of the class in transformers: "Model" or "ForImageClassification".
io::PretrainedFormat vit_format(const models::VitConfig& config, const char* head);

}  // namespace retape::detail

namespace retape::models {

void config_fields(const io::ConfigFields& fields, VitConfig& config);

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const Vit<T, Device>& model) {
  return detail::vit_format(model.config, "Model");
}

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const VitForImageClassification<T, Device>& model) {
  return detail::vit_format(model.config(), "ForImageClassification");
}

}  // namespace retape::models

namespace retape::io {

/// Reads the config.json of a ViT or a DINOv2. Absent keys get transformers' defaults.
models::VitConfig read_vit_config(const std::filesystem::path& folder);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/models/vit/pretrained.ipp"
#endif
