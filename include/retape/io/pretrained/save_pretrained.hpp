// A model as a Hugging Face folder.
#pragma once

#include <algorithm>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "retape/io/files/durable_folder.hpp"
#include "retape/io/pretrained/blip2_fields.hpp"
#include "retape/io/pretrained/clip_fields.hpp"
#include "retape/io/pretrained/config_writer.hpp"
#include "retape/io/pretrained/load_pretrained.hpp"
#include "retape/io/pretrained/stored_names.hpp"
#include "retape/io/pretrained/vitdet_fields.hpp"
#include "retape/io/safetensors.hpp"
#include "retape/models/bert/heads.hpp"
#include "retape/models/blip2/model.hpp"
#include "retape/models/clip/model.hpp"
#include "retape/models/vit/model.hpp"
#include "retape/models/vitdet/detector.hpp"
#include "retape/nn/lora.hpp"

namespace retape {

namespace io {

struct SavePretrainedOptions {
  /// The folder that the model was loaded from. Freezing rounds a 16-bit model's weights; those
  /// that have not changed since are written as they are there.
  std::filesystem::path originals{};
};

}  // namespace io

namespace detail {

inline Array widest_weights(const ParameterState& parameter, const WeightLoader* originals) {
  const ArrayType& wide = parameter.type().widened();
  if (originals != nullptr && parameter.precise().type != &wide) {
    if (std::optional<Array> original = originals->unrounded(parameter)) return *original;
  }
  return parameter.precise().copied(wide);
}

/// In the wide type, with adapters merged, and widened one at a time. A model that is built from a
/// config lacks the user's ties, so `for_config` writes those under every name.
inline SafetensorsWriter exported_tensors(const Members& members, bool for_config, bool of_detector,
                                          const WeightLoader* originals) {
  std::map<const ParameterState*, LoraSite> sites;
  std::set<const ParameterState*> adapters;
  for (const LoraSite& site : sites_to_merge(members, "save_pretrained")) {
    sites.emplace(&site.weight(), site);
    adapters.insert({site.a(), site.b()});
  }
  SafetensorsWriter writer;
  std::set<const ParameterState*> written;
  for (const auto& [name, owner] : members.parameters) {
    const ParameterState* state = owner.get();
    if (adapters.contains(state) || (for_config && is_in_detector(name) != of_detector)) continue;
    if (!written.insert(state).second && (!for_config || is_in_decoder(name))) continue;
    const ArrayType& wide = state->type().widened();
    const auto site = sites.contains(state) ? std::optional(sites.at(state)) : std::nullopt;
    const auto bytes = [state, site, originals] {
      return downloaded(site ? site->merged() : widest_weights(*state, originals));
    };
    writer.add(name, wide, state->shape, bytes);
    if (const std::string other = head_bias_name(name); !other.empty()) {
      writer.add(other, wide, state->shape, bytes);
    }
  }
  if (of_detector) return writer;
  for (const auto& [name, array] : members.buffers) writer.add(name, array->precise());
  return writer;
}

/// A null `config` is not written.
inline void save_folder(const Members& members, nlohmann::json config,
                        const std::filesystem::path& folder,
                        const io::SavePretrainedOptions& options) {
  refuse_to_save_under_adapter(folder);
  members.coverage.vouch();
  for (const auto& [name, state] : members.parameters) {
    require(state->diverged_version != state->version, "save_pretrained", "parameter '", name,
            "' differs between ranks; to keep rank 0's, call broadcast_parameters() first");
  }
  const OutsideBudget weights;
  std::optional<WeightLoader> originals;
  if (!options.originals.empty()) originals.emplace(members, options.originals).match({{"*"}});
  DurableFolder output(folder);
  if (!config.is_null()) {
    require(!members.parameters.empty(), "save_pretrained", "the model has no parameters");
    const bool is_double = members.parameters[0].second->type().element == "double";
    config["dtype"] = is_double ? "float64" : "float32";
    config["torch_dtype"] = config["dtype"];  // its name before transformers 4.56
    // A label may come from a file name that is not UTF-8.
    write_file_durably(output.staging() / "config.json",
                       config.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
  }
  const auto write = [&](std::string_view file) {
    exported_tensors(members, !config.is_null(), file == detector_file,
                     originals ? &*originals : nullptr)
        .write(output.staging() / file, {{"format", "pt"}});
  };
  const bool has_detector =
      !config.is_null() && std::ranges::any_of(members.parameters, [](const auto& parameter) {
        return is_in_detector(parameter.first);
      });
  write("model.safetensors");
  if (has_detector) write(detector_file);
  output.commit({detector_file});  // an earlier one fits other weights
}

inline nlohmann::json describe(const void* /*other_module*/) { return nullptr; }

template <Floating T, DeviceTag Device>
nlohmann::json describe(const models::Bert<T, Device>* model) {
  return config_json(model->config, "Model");
}

template <Floating T, DeviceTag Device>
nlohmann::json describe(const models::BertForSequenceClassification<T, Device>* model) {
  return config_json(model->config(), "ForSequenceClassification");
}

template <Floating T, DeviceTag Device>
nlohmann::json describe(const models::BertForMaskedLM<T, Device>* model) {
  return config_json(model->config(), "ForMaskedLM");
}

template <Floating T, DeviceTag Device>
nlohmann::json describe(const models::Vit<T, Device>* model) {
  return config_json(model->config, "Model");
}

template <Floating T, DeviceTag Device>
nlohmann::json describe(const models::VitForImageClassification<T, Device>* model) {
  return config_json(model->config(), "ForImageClassification");
}

template <Floating T, DeviceTag Device>
nlohmann::json describe(const models::Clip<T, Device>* model) {
  return config_json(model->config);
}

template <Floating T, DeviceTag Device>
nlohmann::json describe(const models::OptForCausalLM<T, Device>* model) {
  return config_json(model->config);
}

template <Floating T, DeviceTag Device>
nlohmann::json describe(const models::Blip2ForConditionalGeneration<T, Device>* model) {
  return config_json(model->config);
}

template <Floating T, DeviceTag Device>
nlohmann::json describe(const models::VitDet<T, Device>* model) {
  return config_json(model->config, false);
}

template <Floating T, DeviceTag Device>
nlohmann::json describe(const models::VitDetForObjectDetection<T, Device>* model) {
  return config_json(model->config(), true);
}

}  // namespace detail

namespace io {

/// Writes model.safetensors and, for retape's own models, config.json. The weights are fp32 (fp64
/// for `double`), with LoRA adapters merged in; the model itself does not change. Other files in
/// `folder` stay, and a crash leaves the old model or the new. Of several ranks, one calls it.
template <detail::Walkable M>
void save_pretrained(const M& model, const std::filesystem::path& folder,
                     const SavePretrainedOptions& options = {}) {
  // `visit` is not const, but only reads here.
  detail::save_folder(detail::members_of(const_cast<M&>(model)),  // NOLINT(*-const-cast)
                      detail::describe(&model), folder, options);
}

}  // namespace io
}  // namespace retape
