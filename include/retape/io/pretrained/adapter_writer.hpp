// Writes a module's adapters as PEFT's two files.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "retape/io/files/durable_folder.hpp"
#include "retape/io/pretrained/adapter.hpp"
#include "retape/io/pretrained/peft_adapter.hpp"
#include "retape/io/pretrained/stored_names.hpp"
#include "retape/io/safetensors/writer.hpp"
#include "retape/nn/lora_site.hpp"

namespace retape::detail {

class AdapterWriter {
 public:
  AdapterWriter(const Members& members, const io::PretrainedFormat& format,
                const io::SaveAdapterOptions& options)
      : members_(members), format_(format), options_(options), sites_(sites_to_merge(members, op)) {
    require(!sites_.empty(), op, "the model has no adapters; call add_lora first");
    members.coverage.vouch();
    for (const LoraSite& site : sites_) adapters_.insert({site.a(), site.b()});
    for (const auto& [name, state] : members.parameters) {
      require(state->diverged_version != state->version, op, "parameter '", name,
              "' differs between ranks; to keep rank 0's, call broadcast_parameters() first");
      if (!options.whole && state->trainable) whole_.insert(state.get());
    }
    for (const AnyParameter& parameter : options.whole.value_or(ParameterList())) {
      whole_.insert(&state_of(parameter));
    }
    for (const ParameterState* adapter : adapters_) whole_.erase(adapter);
  }

  void write(const std::filesystem::path& folder) const {
    std::error_code ignored;
    require(!std::filesystem::exists(folder / "config.json", ignored), op, folder.string(),
            ": it holds a model, which an adapter beside it would change; save to another folder");
    SafetensorsWriter writer;
    for (const auto& [name, owner] : members_.parameters) {
      const ParameterState* state = owner.get();
      if (!adapters_.contains(state) && !whole_.contains(state)) continue;
      const bool transposed = is_transposed(format_.names, name, state->shape);
      const Shape& shape = state->shape;
      writer.add(join(peft_prefix, stored_name(name, state)), state->type().widened(),
                 transposed ? Shape{shape[1], shape[0]} : shape, [state, transposed] {
                   const Array array = state->widest();
                   return transposed ? array.viewed(array.layout.permuted({1, 0})) : array;
                 });
    }
    auto metadata = options_.metadata;
    metadata["format"] = "pt";
    DurableFolder output(folder, peft_config_file);
    write_file_durably(
        output.staging() / peft_config_file,
        config().dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
    writer.write(output.staging() / peft_weights_file, metadata);
    output.commit();
  }

 private:
  static constexpr std::string_view op = "save_adapter";

  static std::string module_of(const std::string& name) {
    const std::size_t dot = name.rfind('.');
    return name.substr(0, dot == std::string::npos ? 0 : dot);
  }

  bool is_adapted(const std::string& path) const {
    return std::ranges::any_of(sites_, [&](const LoraSite& site) { return site.path() == path; });
  }

  /// PEFT moves an adapted layer's own parameters one level down.
  std::string stored_name(const std::string& name, const ParameterState* state) const {
    const std::string path = module_of(name);
    const bool is_moved = !adapters_.contains(state) && is_adapted(path);
    return join(respelled(path), is_moved ? ".base_layer" : "", name.substr(path.size()));
  }

  /// transformers 5 has renamed some models' modules. It converts a model's own files as it loads
  /// them, but PEFT takes an adapter's names as they are.
  std::string respelled(const std::string& path) const {
    if (!format_.names.modules_are_respelled) return path;
    std::string newest = path + '.';
    for (const auto& [in_model, in_file] : format_.names.respellings) {
      newest = replaced(newest, in_model, in_file).value_or(newest);
    }
    newest.pop_back();
    return newest;
  }

  /// PEFT keeps a copy of each of these modules, and so needs all of its parameters. It loads the
  /// other whole parameters straight into the base model.
  std::set<std::string> modules_to_save() const {
    std::set<std::string> modules;
    for (const auto& [name, state] : members_.parameters) {
      const bool is_aside = std::ranges::any_of(
          format_.names.side_files,
          [&](const io::SideFile& file) { return matches(file.pattern, name); });
      if (whole_.contains(state.get()) && name.ends_with(".weight") && !is_aside) {
        modules.insert(module_of(name));
      }
    }
    for (const auto& [name, state] : members_.parameters) {
      if (whole_.contains(state.get()) && state->owners == 1) continue;
      std::erase_if(modules, [&](const std::string& path) { return name.starts_with(path + '.'); });
    }
    return modules;
  }

  nlohmann::json config() const {
    const auto rank_of = [](const LoraSite& site) { return site.a()->shape[0]; };
    const auto alpha_of = [&](const LoraSite& site) {
      const double alpha = site.b()->adapter_scale * static_cast<double>(rank_of(site));
      const auto whole = static_cast<Index>(std::min(std::round(alpha), 1e15));
      const bool is_whole = static_cast<double>(whole) / static_cast<double>(rank_of(site)) ==
                            site.b()->adapter_scale;
      return is_whole ? nlohmann::json(whole) : nlohmann::json(alpha);
    };
    const LoraSite& first = sites_[0];
    nlohmann::json config{{"peft_type", "LORA"},
                          {"base_model_name_or_path", options_.base_model},
                          {"r", rank_of(first)},
                          {"lora_alpha", alpha_of(first)},
                          {"lora_dropout", 0.0},
                          {"bias", "none"},
                          {"fan_in_fan_out", is_transposed(format_.names, first.path() + ".weight",
                                                           first.weight().shape)},
                          {"inference_mode", true}};
    if (!options_.revision.empty()) config["revision"] = options_.revision;
    for (const LoraSite& site : sites_) {
      const std::string path = respelled(site.path());
      config["target_modules"].push_back(path);
      if (rank_of(site) != rank_of(first)) config["rank_pattern"][path] = rank_of(site);
      if (alpha_of(site) != alpha_of(first)) config["alpha_pattern"][path] = alpha_of(site);
    }
    for (const std::string& path : modules_to_save()) {
      config["modules_to_save"].push_back(respelled(path));
    }
    const std::string& architecture = format_.config.architecture();
    if (architecture.ends_with("ForCausalLM") || architecture.ends_with("LMHeadModel")) {
      config["task_type"] = "CAUSAL_LM";
    } else if (!architecture.empty()) {
      config["auto_mapping"] = {{"base_model_class", architecture},
                                {"parent_library", "transformers"}};
    }
    return config;
  }

  const Members& members_;
  const io::PretrainedFormat& format_;
  const io::SaveAdapterOptions& options_;
  std::vector<LoraSite> sites_;
  std::set<const ParameterState*> adapters_;
  std::set<const ParameterState*> whole_;
};

}  // namespace retape::detail
