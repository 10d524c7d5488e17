// Finds where the sections that a class builds would give other results than those of the file.
#pragma once

#include <nlohmann/json.hpp>

#include <string>

#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/post_processor.hpp"

namespace retape::detail::tokenizing {

/// Leaves out `trim_offsets`, which changes no token, and the options that only state a default.
inline nlohmann::json effective_options(const nlohmann::json& section) {
  if (!section.is_structured()) return section;
  nlohmann::json kept;
  for (const auto& [key, value] : section.items()) {
    const bool is_default = key == "use_regex" && value == true;
    if (key != "trim_offsets" && !is_default) kept[key] = effective_options(value);
  }
  return kept;
}

/// Names the first part that differs, or returns an empty string.
inline std::string first_difference(const Field& file, const nlohmann::json& built) {
  for (const char* name : {"normalizer", "pre_tokenizer"}) {
    if (effective_options(file[name].json()) != effective_options(built[name])) return name;
  }
  // The options of the decoder ByteLevel have no effect.
  const Field decoder = file["decoder"];
  const bool joins_bytes = !decoder.absent() && decoder["type"].json() == "ByteLevel";
  if (joins_bytes ? built["decoder"]["type"] != "ByteLevel" : decoder.json() != built["decoder"]) {
    return "decoder";
  }
  for (const auto& [name, option] : built["model"].items()) {
    const nlohmann::json& stated = file["model"][name].json();
    const auto is_off = [](const nlohmann::json& value) {
      return value.is_null() || value == false || value == "";
    };
    if (name != "type" && stated != option && !(is_off(stated) && is_off(option)))
      return "model." + name;
  }
  if (!built.contains("post_processor")) return "";
  // The round trip through text makes ids unsigned, as they are in a parsed file.
  const nlohmann::json section = nlohmann::json::parse(built["post_processor"].dump());
  const bool is_same = PostProcessor(file["post_processor"], max_id) ==
                       PostProcessor(Field(section, "its class"), max_id);
  return is_same ? "" : "post_processor";
}

}  // namespace retape::detail::tokenizing
