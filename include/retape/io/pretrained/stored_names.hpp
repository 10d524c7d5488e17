// Applies a StoredNames: finds the names under which a file may hold a model's tensor.
#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "retape/io/pretrained/format.hpp"

namespace retape::detail {

inline bool matches(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

inline bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns,
                             [&](const std::string& pattern) { return matches(pattern, name); });
}

/// `name` with its first `from` replaced by `to`, or nothing if it has no `from`.
inline std::optional<std::string> replaced(std::string name, const std::string& from,
                                           const std::string& to) {
  const std::size_t at = name.find(from);
  if (at == std::string::npos) return std::nullopt;
  return name.replace(at, from.size(), to);
}

inline std::optional<std::string> duplicate_of(const io::StoredNames& rules,
                                               const std::string& name) {
  for (const auto& [in_model, in_file] : rules.duplicated) {
    if (auto other = replaced(name, in_model, in_file)) return other;
  }
  return std::nullopt;
}

/// The names of the parts that `name` may be joined from, if any.
inline std::vector<std::string> parts_of(const io::StoredNames& rules, const std::string& name) {
  std::vector<std::string> parts;
  for (const auto& [in_model, in_file] : rules.joined) {
    for (const std::string& part : in_file) {
      if (const auto other = replaced(name, in_model, part)) parts.push_back(*other);
    }
    if (!parts.empty()) break;
  }
  return parts;
}

/// Older versions of transformers saved these buffers with the weights of any model that had them.
inline bool is_ignored(const io::StoredNames& rules, const std::string& name_in_file) {
  return name_in_file.ends_with("embeddings.position_ids") ||
         name_in_file.ends_with("embeddings.token_type_ids") ||
         matches_any(rules.ignored, name_in_file);
}

inline bool is_transposed(const io::StoredNames& rules, const std::string& name,
                          const Shape& shape) {
  return shape.rank() == 2 && matches_any(rules.transposed, name);
}

/// The spellings of a model's names that one file may use.
class Spellings {
 public:
  Spellings(io::StoredNames rules, const std::vector<std::string>& in_model,
            const std::vector<std::string>& in_file)
      : rules_(std::move(rules)) {
    rules_.prefixes.emplace_back("model.");
    // transformers accepts these names from TensorFlow for every model.
    rules_.respellings.push_back({"LayerNorm.weight", "LayerNorm.gamma"});
    rules_.respellings.push_back({"LayerNorm.bias", "LayerNorm.beta"});
    model_prefix_ = prefix_in(in_model);
    file_prefix_ = prefix_in(in_file);
  }

  /// The names under which the file may have the model's tensor `name`, the likeliest first.
  std::vector<std::string> of(const std::string& name) const {
    std::vector<std::string> names{name};
    if (model_prefix_.empty() && !file_prefix_.empty()) {
      names.push_back(file_prefix_ + name);
    } else if (file_prefix_.empty() && !model_prefix_.empty() && name.starts_with(model_prefix_)) {
      names.push_back(name.substr(model_prefix_.size()));
    }
    for (const std::string& submodel : rules_.submodels) {
      if (name.starts_with(submodel)) names.push_back(name.substr(submodel.size()));
    }
    for (const auto& [in_model, in_file] : rules_.respellings) {
      for (std::size_t k = 0, count = names.size(); k < count; ++k) {
        if (const auto other = replaced(names[k], in_model, in_file)) names.push_back(*other);
      }
    }
    return names;
  }

 private:
  /// The first of the prefixes that any of the names has, or "".
  std::string prefix_in(const std::vector<std::string>& names) const {
    for (const std::string& prefix : rules_.prefixes) {
      const auto has_it = [&](const std::string& name) { return name.starts_with(prefix); };
      if (std::ranges::any_of(names, has_it)) return prefix;
    }
    return "";
  }

  io::StoredNames rules_;
  std::string model_prefix_;
  std::string file_prefix_;
};

}  // namespace retape::detail
