// The config.json and the stored names of Llama and its kin. Needs the CMake target retape::io.
#pragma once

#include <filesystem>

#include "retape/io/pretrained/format.hpp"
#include "retape/models/llama/model.hpp"

namespace retape::models {

void config_fields(const io::ConfigFields& fields, LlamaConfig& config);

io::PretrainedFormat pretrained_format(const LlamaConfig& config);

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const LlamaForCausalLM<T, Device>& model) {
  return pretrained_format(model.config);
}

}  // namespace retape::models

namespace retape::io {

/// Reads the config.json of a Llama, a Mistral, a Qwen2 or a Qwen3. Absent keys get the defaults
/// that transformers has for that type.
models::LlamaConfig read_llama_config(const std::filesystem::path& folder);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/models/llama/pretrained.ipp"
#endif
