// What a PEFT folder's adapter_config.json says about the scale of its adapters. Every other key
// that changes the model is refused.
#pragma once

#include <nlohmann/json.hpp>

#include <cmath>
#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "retape/data/json.hpp"
#include "retape/io/pretrained/peft_adapter.hpp"

namespace retape::detail {

class AdapterConfig {
 public:
  explicit AdapterConfig(const std::filesystem::path& folder)
      : where_(join("load_adapter: ", (folder / peft_config_file).string())),
        json_(data::read_json(folder / peft_config_file, "load_adapter")) {
    if (json_["peft_type"] != "LORA") refuse("peft_type", "\"LORA\"");
    const nlohmann::json& start = json_["init_lora_weights"];
    if (start.is_string() && start != "gaussian" && start != "eva" && start != "orthogonal") {
      refuse("init_lora_weights", "a method that leaves the base model's weights as they are");
    }
    for (const auto& [key, value] : json_.items()) {
      if (!is_known(key) && !value.empty() && value != false) {
        refuse(key, "absent; retape supports plain LoRA only");
      }
    }
  }

  /// The factor on B A, for the layer at this path in the file.
  double scale(const std::string& path, Index rank) const {
    const double stated = setting("r", "rank_pattern", path);
    require(stated == static_cast<double>(rank), where_, "it gives '", path, "' the rank ", stated,
            ", but its tensors have the rank ", rank);
    const bool stabilised = json_.contains("use_rslora") && json_["use_rslora"] == true;
    return setting("lora_alpha", "alpha_pattern", path) / (stabilised ? std::sqrt(stated) : stated);
  }

 private:
  /// These keys are read, or only say which tensors the file has or how they were trained.
  static bool is_known(std::string_view key) {
    static const std::set<std::string_view> keys{"alpha_pattern",
                                                 "auto_mapping",
                                                 "base_model_name_or_path",
                                                 "bias",
                                                 "ensure_weight_tying",
                                                 "eva_config",
                                                 "exclude_modules",
                                                 "fan_in_fan_out",
                                                 "inference_mode",
                                                 "init_lora_weights",
                                                 "layers_pattern",
                                                 "layers_to_transform",
                                                 "lora_alpha",
                                                 "lora_dropout",
                                                 "megatron_core",
                                                 "modules_to_save",
                                                 "peft_type",
                                                 "peft_version",
                                                 "qalora_group_size",
                                                 "r",
                                                 "rank_pattern",
                                                 "revision",
                                                 "runtime_config",
                                                 "target_modules",
                                                 "task_type",
                                                 "use_rslora"};
    return keys.contains(key);
  }

  [[noreturn]] void refuse(const std::string& key, std::string_view expected) const {
    fail(where_, key, " is ", json_[key].dump(-1, ' ', true).substr(0, 80), ", but it must be ",
         expected);
  }

  /// PEFT takes a pattern for a regular expression that matches the end of a path. Only plain paths
  /// are read here.
  double setting(const char* key, const char* patterns, const std::string& path) const {
    const auto number = [&](const nlohmann::json& value, const char* name) {
      if (!value.is_number() || value <= 0) refuse(name, "above 0");
      return value.get<double>();
    };
    const nlohmann::json* own = nullptr;
    if (json_.contains(patterns) && !json_[patterns].is_null()) {
      if (!json_[patterns].is_object()) refuse(patterns, "an object");
      for (const auto& [end, value] : json_[patterns].items()) {
        if (end.find_first_of("^$*+?|\\()[]{}") != std::string::npos) {
          refuse(patterns, "a table of plain names, with no regular expressions");
        }
        if (path != end && !path.ends_with('.' + end)) continue;
        if (own != nullptr && *own != value)
          refuse(patterns, "a table with one value for each layer");
        own = &value;
      }
    }
    if (own != nullptr) return number(*own, patterns);
    return json_.contains(key) ? number(json_[key], key) : 8;  // PEFT's default for both keys
  }

  std::string where_;
  nlohmann::json json_;
};

}  // namespace retape::detail
