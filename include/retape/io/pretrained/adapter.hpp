// LoRA adapters in PEFT's format, for the members of any module. It knows no model family.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "retape/io/pretrained/format.hpp"
#include "retape/nn/members.hpp"

namespace retape::io {

struct SaveAdapterOptions {
  /// The hub name or the folder of the base model, from which PEFT's Auto classes load it.
  std::string base_model{};
  /// The parameters to store whole beside the adapters, such as a new head. The default is those
  /// that train.
  std::optional<ParameterList> whole{};
  /// Texts for the header of adapter_model.safetensors.
  std::map<std::string, std::string> metadata{};
  /// The branch, tag or commit of a `base_model` on the hub.
  std::string revision{};
};

}  // namespace retape::io

namespace retape::detail {

void save_adapter(const Members& members, const io::PretrainedFormat& format,
                  const std::filesystem::path& folder, const io::SaveAdapterOptions& options);

ParameterList load_adapter(const Members& members, const io::StoredNames& names,
                           const std::filesystem::path& folder);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/io/pretrained/adapter.ipp"
#endif
