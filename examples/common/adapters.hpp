// A LoRA run's relation to its base: --adapter in, saves without the base, and adapter/ out.
#pragma once

#include <array>
#include <filesystem>
#include <iostream>
#include <map>
#include <optional>
#include <string>
#include <system_error>

#include <retape/io/state/base_weights.hpp>

#include "model_folder.hpp"

namespace trainer {

/// These flags change what a model computes, and a base's config.json does not show them. So an
/// adapter notes them, beside its classes.
inline constexpr std::array flags_of_model{"--pooling"};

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
  for (const char* flag : flags_of_model) {
    if (!notes.contains(flag) || !options.settings.contains(flag)) continue;
    rt::require(notes.at(flag) == options.settings.at(flag), "--adapter", "it was trained with ",
                flag, ' ', notes.at(flag), ", so this run needs the same");
  }
  return whole;
}

/// Whether the run's own export may replace this folder, so that no save can rely on it.
inline bool lies_in_output(const std::filesystem::path& folder, const Options& options) {
  std::error_code absent;
  std::filesystem::path up = std::filesystem::canonical(folder, absent);
  for (; up.has_relative_path(); up = up.parent_path()) {
    if (std::filesystem::equivalent(up, options.output, absent)) return true;
  }
  return false;
}

/// The weights that a LoRA run's saves leave out. `unchanged` are those that only the task's source
/// has supplied.
inline std::optional<rt::io::BaseWeights> base_weights(const AnyTask& task,
                                                       const rt::ParameterList& unchanged,
                                                       const Options& options) {
  if (!options.has_adapters() || unchanged.empty()) return std::nullopt;
  const std::uint32_t checksum = rt::io::open_weights(task.source, "--model").value().checksum();
  return rt::io::BaseWeights(unchanged, join("weights with checksum ", std::hex, checksum),
                             task.source);
}

/// Fills a new folder with the adapters, and with every parameter that --model would not supply.
inline void write_adapter(AnyTask& task, const AnyData& data, const rt::io::BaseWeights& base,
                          const Options& options, const std::filesystem::path& folder) {
  const auto is_new = [&](const rt::AnyParameter& parameter) {
    return parameter.requires_grad() || !base.supplies(parameter);
  };
  std::map<std::string, std::string> notes;
  if (const nlohmann::json classes = data.class_names(); !classes.empty()) {
    notes["classes"] = classes.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
  for (const char* flag : flags_of_model) {
    if (options.settings.contains(flag)) notes[flag] = options.settings.at(flag);
  }
  task.save_adapter(folder, {.base_model = std::filesystem::absolute(task.source),
                             .whole = task.parameters().filter(is_new),
                             .metadata = notes});
  for (const auto& [name, bytes] : data.preprocessing()) rt::io::write_file(folder / name, bytes);
}

}  // namespace trainer
