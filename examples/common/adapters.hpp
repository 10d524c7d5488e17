// A LoRA run's relation to its base: --adapter in, saves without the base, and adapter/ out.
#pragma once

#include <array>
#include <filesystem>
#include <iostream>
#include <map>
#include <optional>
#include <string>

#include <retape/io/state/base_weights.hpp>

#include "model_folder.hpp"

namespace trainer {

/// These flags change what a model computes, and a base's config.json does not show them. So an
/// adapter notes them, beside its classes.
inline constexpr std::array flags_of_model{"--pooling"};

inline std::string identity_of(const std::string& folder) {
  return join("weights with checksum ", std::hex,
              rt::io::open_weights(folder, "--model").value().checksum());
}

/// Applies --adapter, and returns the whole parameters that came with it, such as a head.
inline rt::ParameterList load_adapter(AnyTask& task, const AnyData& data, const Options& options) {
  if (options.adapter.empty()) return {};
  rt::require(model_has_weights(options), "--adapter", "--model has no weights for it to adapt");
  const rt::ParameterList before = task.parameters();
  const rt::ParameterList all = task.load_adapter(options.adapter);
  const rt::ParameterList whole = without(all, without(all, before));
  std::cout << "adapter     " << options.adapter << ", for " << (all.size() - whole.size()) / 2
            << " layers" << (whole.empty() ? "" : join(", with ", whole.size(), " whole tensors"))
            << '\n';
  rt::require(
      whole.matching(data.new_head()).empty(), "--adapter",
      "its head was trained for other classes than the data's; start from the model/ of its "
      "run instead");
  const auto notes = adapter_weights(options).value().metadata();
  if (notes.contains("base")) {
    rt::require(notes.at("base") == identity_of(options.model), "--adapter",
                "it was trained on other "
                "weights than those in ",
                options.model,
                "; give its own base as --model. The "
                "model/ of its run has it merged already, and needs no --adapter");
  }
  for (const char* flag : flags_of_model) {
    if (!notes.contains(flag) || !options.settings.contains(flag)) continue;
    rt::require(notes.at(flag) == options.settings.at(flag), "--adapter", "it was trained with ",
                flag, ' ', notes.at(flag), ", so this run needs the same");
  }
  return whole;
}

/// The weights that a LoRA run's saves leave out. `unchanged` are those that only the task's source
/// has supplied.
inline std::optional<rt::io::BaseWeights> base_weights(const AnyTask& task,
                                                       const rt::ParameterList& unchanged,
                                                       const Options& options) {
  if (!options.has_adapters() || unchanged.empty()) return std::nullopt;
  return rt::io::BaseWeights(unchanged, identity_of(task.source), task.source);
}

/// Fills a new folder with the adapters, and with every parameter that --model would not supply.
inline void write_adapter(AnyTask& task, const AnyData& data, const rt::io::BaseWeights& base,
                          const Options& options, const std::filesystem::path& folder) {
  const auto is_new = [&](const rt::AnyParameter& parameter) {
    return parameter.requires_grad() || !base.supplies(parameter);
  };
  std::map<std::string, std::string> notes{{"base", base.identity()}};
  if (const nlohmann::json classes = data.class_names(); !classes.empty()) {
    notes["classes"] = classes.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
  if (!options.task.empty()) notes["task"] = options.task;
  for (const char* flag : flags_of_model) {
    if (options.settings.contains(flag)) notes[flag] = options.settings.at(flag);
  }
  // The merged model is about to take the place of such a base, and PEFT must not adapt that.
  const bool stays = !lies_in(task.source, options.output);
  const std::string base_folder = stays ? std::filesystem::absolute(task.source) : "";
  task.save_adapter(folder,
                    {.base_model = options.hub_name.empty() ? base_folder : options.hub_name,
                     .whole = task.parameters().filter(is_new),
                     .metadata = notes,
                     .revision = options.hub_commit});
  for (const auto& [name, bytes] : data.preprocessing()) rt::io::write_file(folder / name, bytes);
}

}  // namespace trainer
