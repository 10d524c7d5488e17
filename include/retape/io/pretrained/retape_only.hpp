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

inline void mark_retape_only(nlohmann::json& config, std::string_view reason) {
  for (const char* key : retape_only_keys) config[key] = join(retape_only_text, reason);
}

/// Removes what `mark_retape_only` wrote.
inline void unmark_retape_only(nlohmann::json& config) {
  for (const char* key : retape_only_keys) {
    const auto value = config.find(key);
    if (value == config.end() || !value->is_string()) continue;
    if (value->get<std::string>().starts_with(retape_only_text)) config.erase(value);
  }
}

}  // namespace retape::detail
