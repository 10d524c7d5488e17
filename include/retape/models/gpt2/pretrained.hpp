// The config.json and the stored names of GPT-2. Needs the CMake target retape::io.
#pragma once

#include <filesystem>

#include "retape/io/pretrained/format.hpp"
#include "retape/models/gpt2/model.hpp"

namespace retape::models {

void config_fields(const io::ConfigFields& fields, Gpt2Config& config);

io::PretrainedFormat pretrained_format(const Gpt2Config& config);

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const Gpt2ForCausalLM<T, Device>& model) {
  return pretrained_format(model.config);
}

}  // namespace retape::models

namespace retape::io {

/// Reads the config.json of a GPT-2. Absent keys get transformers' defaults.
models::Gpt2Config read_gpt2_config(const std::filesystem::path& folder);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/models/gpt2/pretrained.ipp"
#endif
