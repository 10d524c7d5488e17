// The names under which published files, old and new, hold a module's tensors.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace retape::detail {

/// What a model with a head puts before its encoder's names, or "" if no name has it.
inline std::string base_prefix(const std::vector<std::string>& names) {
  for (const char* prefix : {"bert.", "roberta.", "vit.", "vitdet.", "model."}) {
    if (std::ranges::any_of(names,
                            [&](const std::string& name) { return name.starts_with(prefix); })) {
      return prefix;
    }
  }
  return "";
}

/// Constants that older versions of transformers saved with the weights.
inline bool is_constant_buffer(std::string_view name) {
  return name.ends_with("embeddings.position_ids") || name.ends_with("embeddings.token_type_ids");
}

/// Its ties are the only ones that transformers makes by itself.
inline bool is_in_decoder(std::string_view name) {
  return name.starts_with("cls.predictions.decoder.") || name.starts_with("lm_head.decoder.") ||
         name == "lm_head.weight" || name == "language_model.lm_head.weight";
}

/// transformers has no detector for ViTDet, and would call its weights unexpected. So they have a
/// file of their own.
inline constexpr std::string_view detector_file = "detector.safetensors";
inline bool is_in_detector(std::string_view name) { return name.starts_with("detector."); }

/// For ViTDet's packed projection, the three of a plain ViT that it is made of; otherwise none.
inline std::vector<std::string> packed_parts(const std::string& name) {
  constexpr std::string_view packed = "attention.qkv.";
  const std::size_t at = name.find(packed);
  if (at == std::string::npos) return {};
  std::vector<std::string> parts;
  for (const std::string part : {"query.", "key.", "value."}) {
    parts.push_back(std::string(name).replace(at, packed.size(), "attention.attention." + part));
  }
  return parts;
}

/// A masked language model's head has a `bias` beside its `decoder.bias`. For the second's name
/// this gives the first's, and for any other "". With untied embeddings, transformers 4 stores the
/// first alone, while 5 stores both and uses the second.
inline std::string head_bias_name(std::string_view name) {
  constexpr std::string_view tail = "decoder.bias";
  if (!name.ends_with("cls.predictions.decoder.bias") && !name.ends_with("lm_head.decoder.bias")) {
    return "";
  }
  return std::string(name.substr(0, name.size() - tail.size())) + "bias";
}

class StoredNames {
 public:
  StoredNames(const std::vector<std::string>& in_module, const std::vector<std::string>& in_file)
      : module_prefix_(base_prefix(in_module)), file_prefix_(base_prefix(in_file)) {}

  /// Where a file may have the module's tensor `name`, the likeliest first.
  std::vector<std::string> spellings(const std::string& name) const {
    std::vector<std::string> names{name};
    if (module_prefix_.empty() && !file_prefix_.empty()) {
      names.push_back(file_prefix_ + name);
    } else if (file_prefix_.empty() && !module_prefix_.empty() &&
               name.starts_with(module_prefix_)) {
      names.push_back(name.substr(module_prefix_.size()));
    }
    for (const std::string_view part : {"language_model.", "language_model.model."}) {
      if (name.starts_with(part))
        names.push_back(name.substr(part.size()));  // in an OPT's own file
    }
    for (std::size_t k = 0, count = names.size(); k < count; ++k) {
      names.push_back(respelled(names[k], tensorflow_names));
      names.push_back(respelled(names[k], vit_attribute_names));
      names.push_back(respelled(names[k], plain_vit_names));
      names.push_back(respelled(names.back(), vit_attribute_names));
    }
    return names;
  }

 private:
  using Respelling = std::pair<std::string_view, std::string_view>;

  static constexpr auto tensorflow_names = std::to_array<Respelling>({
      {"LayerNorm.weight", "LayerNorm.gamma"},
      {"LayerNorm.bias", "LayerNorm.beta"},
  });

  /// As in a `state_dict()` of transformers 5, whose `save_pretrained` turns them back.
  static constexpr auto vit_attribute_names = std::to_array<Respelling>({
      {"encoder.layer.", "layers."},
      {"attention.attention.query", "attention.q_proj"},
      {"attention.attention.key", "attention.k_proj"},
      {"attention.attention.value", "attention.v_proj"},
      {"attention.output.dense", "attention.o_proj"},
      {"intermediate.dense", "mlp.fc1"},
      {"output.dense", "mlp.fc2"},
  });

  /// From ViTDet's.
  static constexpr auto plain_vit_names = std::to_array<Respelling>({
      {"embeddings.projection.", "embeddings.patch_embeddings.projection."},
      {".norm1.", ".layernorm_before."},
      {".norm2.", ".layernorm_after."},
      {".attention.proj.", ".attention.output.dense."},
      {".mlp.fc1.", ".intermediate.dense."},
      {".mlp.fc2.", ".output.dense."},
  });

  template <std::size_t count>
  static std::string respelled(std::string name, const std::array<Respelling, count>& table) {
    for (const auto& [from, to] : table) {
      if (const std::size_t at = name.find(from); at != std::string::npos) {
        name.replace(at, from.size(), to);
      }
    }
    return name;
  }

  std::string module_prefix_;
  std::string file_prefix_;
};

}  // namespace retape::detail
