// The files in which sentence-transformers keeps the stages that make an embedding.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "../common/model_folder.hpp"
#include "sentence_settings.hpp"

namespace trainer {

using rt::models::Pooling;

inline constexpr const char* pooling_file = "1_Pooling/config.json";

/// An entry of modules.json.
struct SentenceStage {
  /// The class. That of a built-in stage has no package, since the package varies by version.
  std::string kind;
  std::filesystem::path folder;
};

inline std::vector<SentenceStage> sentence_stages(const std::filesystem::path& model) {
  if (!SentenceSettings(model).applies) return {};
  const std::filesystem::path path = model / "modules.json";
  const auto text = read_if_there(path);
  if (!text) return {{"Transformer", ""}, {"Pooling", "1_Pooling"}};
  std::vector<SentenceStage> stages;
  for (const auto& stage : rt::data::parse_json(*text, "--model", path.string())) {
    for (const char* key : {"type", "path"}) {
      rt::require(stage.contains(key) && stage[key].is_string(), path.string(), "a stage has no ",
                  key);
    }
    auto kind = stage["type"].get<std::string>();
    if (kind.starts_with("sentence_transformers.")) kind.erase(0, kind.rfind('.') + 1);
    stages.push_back({kind, stage["path"].get<std::string>()});
  }
  return stages;
}

/// The settings of the Pooling stage, which may not be there.
inline std::filesystem::path pooling_path(const std::filesystem::path& model) {
  const std::vector<SentenceStage> stages = sentence_stages(model);
  const auto stage = std::ranges::find(stages, "Pooling", &SentenceStage::kind);
  return stage == stages.end() ? "" : model / stage->folder / "config.json";
}

/// retape has a Transformer, then a Pooling, then any Normalize, which no cosine notices.
inline void check_sentence_stages(const std::filesystem::path& model) {
  const std::string path = (model / "modules.json").string();
  const std::vector<SentenceStage> stages = sentence_stages(model);
  for (std::size_t place = 0; const auto& [kind, folder] : stages) {
    rt::require(kind == "Transformer" || kind == "Pooling" || kind == "Normalize", path,
                "retape has no stage ", kind, "; to go without it, choose a --pooling");
    const char* expected = place == 0 ? "Transformer" : place == 1 ? "Pooling" : "Normalize";
    rt::require(kind == expected, path, "stage ", place, " is a ", kind, ", where retape needs a ",
                expected, "; to go without the stages, choose a --pooling");
    rt::require(place++ > 0 || folder.empty() || folder == ".", path, "the Transformer's path is ",
                folder.string(),
                "; move that folder's files beside modules.json, and make the path empty");
    if (kind != "Normalize") continue;
    const std::filesystem::path file = model / folder / "config.json";
    const nlohmann::json keys = json_if_there(file);
    for (const char* key : {"module_input_name", "module_output_name"}) {
      const nlohmann::json name = keys.value(key, nlohmann::json());
      rt::require(name.is_null() || name == "sentence_embedding", file.string(), key, " is ",
                  name.dump(), ", which retape does not support; choose a --pooling");
    }
  }
}

inline bool pools_prompt(const nlohmann::json& settings) {
  return !settings.contains("include_prompt") || settings["include_prompt"] == true;
}

/// Refuses a model whose embeddings retape would not reproduce.
inline Pooling sentence_pooling(const std::filesystem::path& model) {
  check_sentence_stages(model);
  const std::filesystem::path path = pooling_path(model);
  const nlohmann::json settings = json_if_there(path);
  rt::require(pools_prompt(settings) || SentenceSettings(model).prompt.empty(), path.string(),
              "include_prompt is false, but retape pools over the default prompt too; to do the "
              "same, choose a --pooling");
  // pooling_mode replaces the older flags, and with none of those set the mode is the mean.
  std::set<nlohmann::json> modes;
  if (const auto mode = settings.value("pooling_mode", nlohmann::json()); !mode.is_null()) {
    modes.insert(mode.begin(), mode.end());
  } else {
    for (const auto& [key, value] : settings.items()) {
      if (key.starts_with("pooling_mode_") && (value == true || value == 1)) modes.insert(key);
    }
    if (modes.empty()) return Pooling::mean;
  }
  const std::string named = nlohmann::json(modes).dump();
  const bool cls = modes.erase("cls") + modes.erase("pooling_mode_cls_token") > 0;
  const bool mean = modes.erase("mean") + modes.erase("pooling_mode_mean_tokens") > 0;
  rt::require(cls != mean && modes.empty(), path.string(), "its pooling_mode is ", named,
              ", so it pools by neither the first token nor the mean alone; choose a --pooling");
  return cls ? Pooling::cls : Pooling::mean;
}

/// The files of sentence-transformers for an export that was trained from `model`.
inline Files sentence_files(const std::filesystem::path& model, Pooling pooling, Index width,
                            Index max_length) {
  const SentenceSettings text(model);
  Files files = text.exported(max_length);
  nlohmann::json stages;
  const auto add_stage = [&](const char* path, const std::string& kind) {
    stages.push_back({{"idx", stages.size()},
                      {"name", std::to_string(stages.size())},
                      {"path", path},
                      {"type", "sentence_transformers.models." + kind}});
  };
  add_stage("", "Transformer");
  add_stage("1_Pooling", "Pooling");
  if (std::ranges::count(sentence_stages(model), "Normalize", &SentenceStage::kind) > 0) {
    add_stage("2_Normalize", "Normalize");
  }
  nlohmann::json settings{{"word_embedding_dimension", width},
                          {"pooling_mode_cls_token", pooling == Pooling::cls},
                          {"pooling_mode_mean_tokens", pooling == Pooling::mean}};
  // sentence-transformers refuses this mode. Without the files, it would pool by the mean.
  if (pooling == Pooling::pooler) settings["pooling_mode"] = "pooler";
  // Without a default prompt, the key speaks only of the prompts that a caller asks for.
  if (text.prompt.empty() && !pools_prompt(json_if_there(pooling_path(model)))) {
    settings["include_prompt"] = false;
  }
  files["modules.json"] = stages.dump(2) + '\n';
  files[pooling_file] = settings.dump(2) + '\n';
  return files;
}

}  // namespace trainer
