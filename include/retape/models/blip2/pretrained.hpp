// The config.json and the stored names of BLIP-2. Needs the CMake target retape::io.
#pragma once

#include <filesystem>

#include "retape/io/pretrained/format.hpp"
#include "retape/models/blip2/model.hpp"
#include "retape/models/opt/pretrained.hpp"

namespace retape::detail {

io::StoredNames blip2_names();

}  // namespace retape::detail

namespace retape::models {

void config_fields(const io::ConfigFields& fields, Blip2Config& config);

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const Blip2ForConditionalGeneration<T, Device>& model) {
  return {{model.config, "Blip2ForConditionalGeneration"}, detail::blip2_names()};
}

}  // namespace retape::models

namespace retape::io {

/// Reads the config.json of a BLIP-2, whose language model must be an OPT. Absent keys get
/// transformers' defaults.
models::Blip2Config read_blip2_config(const std::filesystem::path& folder);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/models/blip2/pretrained.ipp"
#endif
