// --model in, and --output's model/ out.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>

#include <retape/data/json.hpp>
#include <retape/io/files.hpp>
#include <retape/io/hub_name.hpp>
#include <retape/io/pretrained.hpp>

#include "task.hpp"

namespace trainer {

inline bool model_is_folder(const Options& options) {
  return std::filesystem::is_directory(options.model);
}

inline bool model_has_weights(const Options& options) {
  return model_is_folder(options) && rt::io::has_weights(options.model);
}

/// Returns nothing for a model that starts at random.
inline std::optional<rt::io::Safetensors> model_weights(const Options& options) {
  if (!model_is_folder(options)) return std::nullopt;
  return rt::io::open_weights(options.model, "--model");
}

inline bool model_has_tensor(const Options& options, const std::string& name) {
  const std::optional<rt::io::Safetensors> weights = model_weights(options);
  return weights && weights->tensors().contains(name);
}

inline std::optional<rt::io::Safetensors> adapter_weights(const Options& options) {
  const auto path = std::filesystem::path(options.adapter) / "adapter_model.safetensors";
  if (options.adapter.empty() || !std::filesystem::exists(path)) return std::nullopt;
  return rt::io::Safetensors(path);
}

/// Whether `path` is `folder`, or lies in it.
inline bool lies_in(const std::filesystem::path& path, const std::filesystem::path& folder) {
  std::error_code absent;
  std::filesystem::path up = std::filesystem::canonical(path, absent);
  for (; up.has_relative_path(); up = up.parent_path()) {
    if (std::filesystem::equivalent(up, folder, absent)) return true;
  }
  return false;
}

inline std::optional<std::string> read_if_there(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return std::nullopt;
  return rt::io::read_file(path, "--model");
}

inline nlohmann::json json_if_there(const std::filesystem::path& path) {
  if (!std::filesystem::exists(path)) return nlohmann::json::object();
  return rt::data::read_json(path, "--model");
}

/// The keys of config.json, which an export inherits.
inline nlohmann::json source_keys(const auto& config) {
  return nlohmann::json::parse(config.source_json.empty() ? "{}" : config.source_json);
}

/// An export that transformers must not load has its problem_type under another key.
inline nlohmann::json problem_type_of(const auto& config) {
  nlohmann::json keys = source_keys(config);
  return keys[keys.contains("retape_problem_type") ? "retape_problem_type" : "problem_type"];
}

/// A null `value` removes the key.
inline void set_source_key(auto& config, const char* key, const nlohmann::json& value) {
  nlohmann::json keys = source_keys(config);
  keys[key] = value;
  if (value.is_null()) keys.erase(key);
  config.source_json = keys.dump();
}

template <class Config>
Config model_config(const Options& options, const auto& read_folder,
                    Config (*preset)(std::string_view)) {
  Config config;
  if (model_is_folder(options)) {
    config = read_folder(options.model);
  } else {
    try {
      config = preset(options.model);
    } catch (const rt::Error& error) {
      const char* hint =
          rt::io::is_hub_name(options.model)
              ? "its first part is a folder; for the hub's model, add --revision main"
              : "a model on the hub is named org/name";
      fail("--model", "there is no folder of that name (", hint, "), and ", error.what());
    }
  }
  config.gradient_checkpointing = options.grad_checkpointing;
  return config;
}

/// The parameters of `all` that are not among `some`.
inline rt::ParameterList without(const rt::ParameterList& all, const rt::ParameterList& some) {
  return all.filter(
      [&](const rt::AnyParameter& parameter) { return std::ranges::count(some, parameter) == 0; });
}

/// Prints what the folder lacks or has to spare, and returns the parameters that stay random.
inline rt::ParameterList load_weights(AnyTask& task, const AnyData& data, const Options& options) {
  const bool pretrained = model_has_weights(options);
  std::cout << "model       " << options.model_name()
            << (pretrained ? ", pretrained, " : ", randomly initialised, ") << options.precision
            << (options.grad_checkpointing ? ", checkpointed per block\n" : "\n");
  if (!pretrained) return {};
  const rt::ParameterList all = task.parameters();
  std::stringstream lines;
  lines << task.load(options.model, data.new_head());
  for (std::string line; std::getline(lines, line);) std::cout << "            " << line << '\n';
  return without(all, task.loaded);
}

/// Fills a new folder with the model and what prepares its input.
inline void write_model(AnyTask& task, const AnyData& data, const std::filesystem::path& folder) {
  task.save(folder);
  for (const auto& [name, bytes] : data.preprocessing()) rt::io::write_file(folder / name, bytes);
}

}  // namespace trainer
