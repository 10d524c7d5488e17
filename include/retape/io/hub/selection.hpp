// Which of a model's files retape reads. Some files name others, so each is fetched in turn.
#pragma once

#include <fnmatch.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <utility>

#include "retape/core/error.hpp"
#include "retape/data/json.hpp"
#include "retape/io/files.hpp"
#include "retape/io/hub/names.hpp"

namespace retape::detail::hub {

class Selection {
 public:
  /// Returns the path of a file, once that file is in the cache.
  using Fetch = std::function<std::filesystem::path(const std::string&)>;

  Selection(std::set<std::string> files, Fetch fetch)
      : files_(std::move(files)), fetch_(std::move(fetch)) {}

  /// The weights come last, so that a model that retape cannot use costs no large download.
  void fetch_all() const {
    const std::string weights = weights_file();
    for (const std::string& file : files_) {
      if (is_settings_file(file)) fetch(file);
    }
    if (files_.contains("modules.json")) fetch_sentence_stages();
    if (weights.ends_with(".index.json")) {
      fetch_shards(weights);
    } else {
      fetch(weights);
    }
    if (files_.contains("detector.safetensors")) fetch("detector.safetensors");  // ViTDet's heads
  }

 private:
  static bool is_settings_file(const std::string& file) {
    static constexpr std::array globs{"generation_config.json",
                                      "tokenizer.json",
                                      "tokenizer_config.json",
                                      "special_tokens_map.json",
                                      "added_tokens.json",
                                      "vocab.json",
                                      "vocab.txt",
                                      "merges.txt",
                                      "chat_template.jinja",
                                      "preprocessor_config.json",
                                      "processor_config.json",
                                      "adapter_config.json",
                                      "config_sentence_transformers.json",
                                      "sentence_*_config.json"};
    return std::ranges::any_of(
        globs, [&](const char* glob) { return fnmatch(glob, file.c_str(), FNM_PATHNAME) == 0; });
  }

  static std::string text_at(const nlohmann::json& object, const char* key) {
    return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
  }

  std::filesystem::path fetch(const std::string& file) const {
    if (!stays_inside(file)) throw Error("it names a file outside its folder: " + shown(file));
    if (!files_.contains(file)) throw Error("it has no file " + shown(file));
    return fetch_(file);
  }

  nlohmann::json json_of(const std::string& file) const {
    return data::read_json(fetch(file), file);
  }

  /// The order is that of `WeightSearch`. A folder without weights would start at random, which
  /// nobody means who names a published model.
  std::string weights_file() const {
    if (!files_.contains("config.json") && files_.contains("adapter_config.json")) {
      throw Error("it is a PEFT adapter, not a whole model");
    }
    std::string named = text_at(json_of("config.json"), "transformers_weights");
    if (named.ends_with(".safetensors") || named.ends_with(".safetensors.index.json")) return named;
    for (const char* file : {"model.safetensors", "model.safetensors.index.json"}) {
      if (files_.contains(file)) return file;
    }
    throw Error(
        "it has no safetensors weights (model.safetensors or model.safetensors.index.json), and "
        "retape reads no others");
  }

  void fetch_sentence_stages() const {
    const std::string text = io::read_file(fetch("modules.json"), "modules.json");
    for (const auto& stage : data::parse_json(text, "read_json", "modules.json")) {
      const std::string file = text_at(stage, "path") + "/config.json";
      if (file != "/config.json" && files_.contains(file)) fetch(file);
    }
  }

  void fetch_shards(const std::string& index_file) const {
    const nlohmann::json index = json_of(index_file);
    require(index.contains("weight_map"), index_file, "it has no 'weight_map'");
    std::set<std::string> shards;
    for (const auto& shard : index["weight_map"]) {
      require(shard.is_string(), index_file, "a shard's name is not a string");
      shards.insert(shard.get<std::string>());
    }
    for (const std::string& shard : shards) fetch(shard);
  }

  std::set<std::string> files_;
  Fetch fetch_;
};

}  // namespace retape::detail::hub
