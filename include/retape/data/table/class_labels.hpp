// The class names that Hugging Face's `datasets` writes into a table's metadata.
#pragma once

#include <string>
#include <vector>

#include "retape/data/json.hpp"

namespace retape::detail {

/// Gives none unless the column is a ClassLabel, or a list of them.
inline std::vector<std::string> class_label_names(const nlohmann::json& metadata,
                                                  const std::string& column) {
  const nlohmann::json* feature = &metadata;
  for (const std::string& key : {std::string("info"), std::string("features"), column}) {
    if (!feature->contains(key)) return {};
    feature = &feature->at(key);
  }
  // A list is written as {"feature": ...} or as [...], depending on the version.
  while (feature->contains("feature") || (feature->is_array() && feature->size() == 1)) {
    feature = feature->is_array() ? &feature->front() : &feature->at("feature");
  }
  if (!feature->contains("_type") || feature->at("_type") != "ClassLabel") return {};
  if (!feature->contains("names") || !feature->at("names").is_array()) return {};
  std::vector<std::string> names;
  for (const nlohmann::json& name : feature->at("names")) {
    names.push_back(name.is_string() ? name.get<std::string>() : name.dump());
  }
  return names;
}

}  // namespace retape::detail
