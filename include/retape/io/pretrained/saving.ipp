#pragma once

#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <vector>

#include "retape/io/files/durable_folder.hpp"
#include "retape/io/pretrained/peft_adapter.hpp"
#include "retape/io/pretrained/saving.hpp"
#include "retape/io/pretrained/weight_loader.hpp"
#include "retape/io/safetensors/writer.hpp"
#include "retape/nn/lora.hpp"

namespace retape::detail {

inline constexpr const char* main_weights_file = "model.safetensors";

inline Array widest_weights(const ParameterState& parameter, const WeightLoader* originals) {
  if (originals != nullptr && parameter.is_16_bit() && !parameter.has_master()) {
    if (std::optional<Array> original = originals->unrounded(parameter)) return *original;
  }
  return parameter.widest();
}

/// The weight files of an export, by name. Parameters are in the wide type with adapters merged,
/// and each is computed only when its turn comes to be written.
inline std::map<std::string, SafetensorsWriter> exported_files(const Members& members,
                                                               const io::PretrainedFormat& format,
                                                               const WeightLoader* originals) {
  const io::StoredNames& rules = format.names;
  // Without a config, only the same module can load the folder, and it has the same ties.
  const bool has_config = format.config.defined();
  std::map<std::string, SafetensorsWriter> files{{main_weights_file, {}}};
  const auto add = [&](const std::string& name, const ArrayType& type, const Shape& shape,
                       const std::function<Array()>& elements) {
    const auto side_file = std::ranges::find_if(rules.side_files, [&](const io::SideFile& file) {
      return has_config && matches(file.pattern, name);
    });
    SafetensorsWriter& writer =
        files[side_file != rules.side_files.end() ? side_file->file_name : main_weights_file];
    const bool transposed = is_transposed(rules, name, shape);
    const Shape stored = transposed ? Shape{shape[1], shape[0]} : shape;
    const auto as_stored = [elements, transposed] {
      const Array array = elements();
      return transposed ? array.viewed(array.layout.permuted({1, 0})) : array;
    };
    writer.add(name, type, stored, as_stored);
    if (const auto duplicate = duplicate_of(rules, name))
      writer.add(*duplicate, type, stored, as_stored);
  };

  const MergedAdapters lora = merged_adapters(members, "save_pretrained");
  std::set<const ParameterState*> written;
  for (const auto& [name, owner] : members.parameters) {
    const ParameterState* state = owner.get();
    if (lora.adapters.contains(state)) continue;
    if (!written.insert(state).second && (!has_config || matches_any(rules.tied, name))) continue;
    if (const auto merged = lora.weights.find(state); merged != lora.weights.end()) {
      add(name, state->type().widened(), state->shape, merged->second);
    } else {
      add(name, state->type().widened(), state->shape,
          [state, originals] { return widest_weights(*state, originals); });
    }
  }
  for (const auto& [name, buffer] : members.buffers) {
    const Array& array = buffer->precise();
    add(name, *array.type, array.shape(), [&array] { return array; });
  }
  return files;
}

/// A module without a config leaves the folder's config.json in place, but that file must not point
/// at earlier weights. Returns its new text, or "" if it can stay as it is.
inline std::string config_without_weights_key(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (!std::filesystem::exists(folder / "config.json", ignored)) return "";
  nlohmann::json config;
  try {
    config = data::read_json(folder / "config.json", "save_pretrained");
  } catch (const Error&) {
    return "";  // loading reports a damaged file, and that is no reason to lose the weights
  }
  nlohmann::json unmarked = config;
  unmark_retape_only(unmarked);
  if (!unmarked.contains("transformers_weights")) return "";
  config.erase("transformers_weights");
  return config.dump(2) + '\n';
}

RETAPE_INLINE void save_members(const Members& members, const io::PretrainedFormat& format,
                                const std::filesystem::path& folder,
                                const io::SavePretrainedOptions& options) {
  constexpr std::string_view op = "save_pretrained";
  refuse_to_save_under_adapter(folder);
  members.coverage.vouch();
  for (const auto& [name, state] : members.parameters) {
    require(state->diverged_version != state->version, op, "parameter '", name,
            "' differs between ranks; to keep rank 0's, call broadcast_parameters() first");
  }
  std::string config;
  if (format.config.defined()) {
    require(!members.parameters.empty(), op, "the model has no parameters");
    const bool is_double = members.parameters[0].second->type().element == "double";
    config = format.config.text(is_double ? "float64" : "float32");
  } else {
    config = config_without_weights_key(folder);
  }
  // A side file from an earlier export would not fit the new weights.
  DurableFolder::Names stale;
  for (const auto& [pattern, name] : format.names.side_files) {
    require(name.ends_with(".safetensors") && name.find('/') == std::string::npos &&
                name != main_weights_file,
            op, "the side file '", name, "' must be a .safetensors file beside ",
            main_weights_file);
    stale.emplace_back(name);
  }

  const OutsideBudget weights;
  std::optional<WeightLoader> originals;
  if (!options.originals.empty()) {
    originals.emplace(members, format.names, options.originals).match({.may_be_new = {"*"}});
  }
  DurableFolder output(folder, "config.json");
  if (!config.empty()) write_file_durably(output.staging() / "config.json", config);
  for (auto& [name, writer] : exported_files(members, format, originals ? &*originals : nullptr)) {
    writer.write(output.staging() / name, {{"format", "pt"}});
  }
  const std::filesystem::path written = std::filesystem::weakly_canonical(folder);
  output.commit(stale);

  // A mistake in the format is reported last, so that it does not cost the weights.
  constexpr std::string_view saved =
      "save_pretrained: the weights are saved, but the folder will not load as it is";
  require_transposed_matrices(format.names, members, saved);
  format.config.read_back(written, saved);
}

}  // namespace retape::detail
