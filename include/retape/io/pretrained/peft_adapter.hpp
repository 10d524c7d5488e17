// The names in a PEFT adapter's folder, and the errors for taking such a folder for a model.
#pragma once

#include <filesystem>
#include <string_view>
#include <system_error>

#include "retape/core/error.hpp"

namespace retape::detail {

inline constexpr const char* peft_config_file = "adapter_config.json";
inline constexpr const char* peft_weights_file = "adapter_model.safetensors";
inline constexpr std::string_view peft_prefix = "base_model.model.";

inline bool has_peft_adapter(const std::filesystem::path& folder) {
  std::error_code ignored;
  return std::filesystem::exists(folder / peft_config_file, ignored);
}

inline void refuse_to_save_under_adapter(const std::filesystem::path& folder) {
  require(!has_peft_adapter(folder), "save_pretrained", folder.string(),
          ": it has a PEFT adapter, adapter_config.json, which transformers would apply to the "
          "saved weights; save to another folder");
}

/// transformers applies the adapter that adapter_config.json describes, so the folder's own weights
/// are not its model.
inline void refuse_peft_adapter(const std::filesystem::path& folder, std::string_view op) {
  require(!has_peft_adapter(folder), op, folder.string(),
          ": it has a PEFT adapter, adapter_config.json, which transformers would apply. Load the "
          "base model from a folder without that file, and then this one with load_adapter (in a "
          "trainer, --model BASE --adapter FOLDER)");
}

}  // namespace retape::detail
