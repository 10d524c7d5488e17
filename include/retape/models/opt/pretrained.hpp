// The config.json and the stored names of OPT. Needs the CMake target retape::io.
#pragma once

#include <filesystem>

#include "retape/io/pretrained/format.hpp"
#include "retape/models/opt/model.hpp"

namespace retape::detail {

/// The keys of an OPT, whether they are a file's own or a section of BLIP-2's.
void opt_fields(const io::ConfigFields& fields, models::OptConfig& config);

/// Roughly counts the weights of an OPT.
double opt_weights(const io::ConfigFields& fields, const models::OptConfig& config);

io::StoredNames opt_names();

}  // namespace retape::detail

namespace retape::models {

void config_fields(const io::ConfigFields& fields, OptConfig& config);

template <Floating T, DeviceTag Device>
io::PretrainedFormat pretrained_format(const OptForCausalLM<T, Device>& model) {
  return {{model.config, "OPTForCausalLM"}, detail::opt_names()};
}

}  // namespace retape::models

namespace retape::io {

/// Reads the config.json of an OPT. Absent keys get transformers' defaults.
models::OptConfig read_opt_config(const std::filesystem::path& folder);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/models/opt/pretrained.ipp"
#endif
