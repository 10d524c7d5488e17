// A LoRA run's relation to its base: --adapter in, saves without the base, and adapter/ out.
#pragma once

#include <algorithm>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <optional>
#include <string>
#include <system_error>

#include <retape/io/state/base_weights.hpp>

#include "model_folder.hpp"

namespace trainer {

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
  if (whole.matching(options.head).empty()) return whole;
  // PEFT's files do not say what a head's outputs mean, so an export of ours notes it.
  const auto notes =
      rt::io::Safetensors(std::filesystem::path(options.adapter) / "adapter_model.safetensors")
          .metadata();
  if (notes.contains("objective")) {
    rt::require(notes.at("objective") == data.objective(), "--adapter", "its head was trained for ",
                notes.at("objective").substr(0, 300), ", but this run has ",
                data.objective().substr(0, 300));
  } else if (options.is_first_rank()) {
    std::cerr << "warning: --adapter has a head, but does not say what its outputs mean; they are "
                 "taken as "
              << data.objective().substr(0, 300) << '\n';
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
                          const std::filesystem::path& folder) {
  const auto is_new = [&](const rt::AnyParameter& parameter) {
    return parameter.requires_grad() || !base.supplies(parameter);
  };
  task.save_adapter(folder, {.base_model = std::filesystem::absolute(task.source),
                             .whole = task.parameters().filter(is_new),
                             .metadata = {{"objective", data.objective()}}});
  for (const auto& [name, bytes] : data.preprocessing()) rt::io::write_file(folder / name, bytes);
}

}  // namespace trainer
