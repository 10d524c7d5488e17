// How an export keeps transformers from loading a model that it would compute differently.
#pragma once

#include <nlohmann/json.hpp>

#include <array>
#include <string>
#include <string_view>

#include "retape/core/error.hpp"

namespace retape::detail {

/// transformers passes over unknown keys and weights, and its model classes accept any model_type.
/// But version 5 rejects a value of the first key that names no safetensors file, and version 4 an
/// unknown value of the second. Both print the value.
inline constexpr std::array retape_only_keys{"transformers_weights", "problem_type"};
inline constexpr std::string_view retape_only_text = "only retape can run this model: ";

/// Where the model's own problem_type waits while the mark has its key.
inline constexpr const char* displaced_problem_type = "retape_problem_type";

/// Undoes `mark_retape_only`.
inline void unmark_retape_only(nlohmann::json& config) {
  for (const char* key : retape_only_keys) {
    const auto value = config.find(key);
    if (value == config.end() || !value->is_string()) continue;
    if (value->get<std::string>().starts_with(retape_only_text)) config.erase(value);
  }
  if (!config.contains(displaced_problem_type)) return;
  if (!config.contains("problem_type")) config["problem_type"] = config[displaced_problem_type];
  config.erase(displaced_problem_type);
}

inline void mark_retape_only(nlohmann::json& config, std::string_view reason) {
  unmark_retape_only(config);
  if (config.contains("problem_type")) config[displaced_problem_type] = config["problem_type"];
  for (const char* key : retape_only_keys) config[key] = join(retape_only_text, reason);
}

}  // namespace retape::detail
