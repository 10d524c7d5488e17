// What a save records of --model and --adapter. The save's weights replace the model's, so without
// this a resumed run would ignore another --model in silence.
#pragma once

#include <nlohmann/json.hpp>

#include <filesystem>
#include <iostream>
#include <string>

#include <retape/dist/collectives.hpp>
#include <retape/io/save_history.hpp>

#include "model_folder.hpp"

namespace trainer {

class ModelRecord {
 public:
  /// A collective, which refuses ranks that differ in their models.
  explicit ModelRecord(const Options& options)
      : options_(options), files_{{"weights", weights_checksum()}, {"config", config_checksum()}} {
    if (const auto adapter = adapter_weights(options)) adapter_ = adapter->checksum();
    const std::string own = files_.dump();
    rt::require(rt::dist::all_gather(*options.world, own).front() == own, "--model",
                "its files differ from those of rank 0");
  }

  void write(nlohmann::json& notes) const {
    notes["model"] = files_;
    if (!adapter_.is_null()) notes["adapter"] = adapter_;
    notes["flags"]["--model"] = name();
    if (!options_.revision.empty()) notes["flags"]["--revision"] = options_.revision;
  }

  /// The run's own export can stand in for the model that it started from.
  void resume(const rt::io::SavedState& saved, bool finished) {
    const nlohmann::json& before = saved.notes();
    const std::string earlier = before.at("flags").value("--model", name());
    const auto run = std::filesystem::absolute(saved.folder() / "../..").lexically_normal();
    bool same = model_is_in(run / "model");
    if (!before.contains("model")) {  // a save of release 0.1 has only the name
      same |= !finished || earlier == name() || model_is_in(earlier);
    } else {
      const nlohmann::json& weights = files_["weights"];
      same |= finished ? before["model"] == files_
                       : weights.is_null() || before["model"].at("weights") == weights;
      files_["weights"] = before["model"].at("weights");
      if (finished) files_ = before["model"];
    }
    rt::require(same, "--resume", saved.folder().string(), " started from --model ", earlier,
                ", whose files were not those that are now in ", options_.model,
                "; give that model, or start afresh without --resume");
    const nlohmann::json adapter = before.value("adapter", nlohmann::json());
    rt::require(
        adapter_.is_null() || adapter_ == adapter || lies_in(options_.adapter, run / "adapter"),
        "--resume", saved.folder().string(), " did not start from the --adapter that is now in ",
        options_.adapter, "; give the one that it did, or start afresh without --resume");
    adapter_ = adapter;
    if (earlier == name()) return;
    std::cout << "changed     --model: " << name() << ", where the saved run had " << earlier
              << '\n';
  }

 private:
  /// --model as it reads back from a save, where a file's name of any bytes becomes UTF-8.
  std::string name() const {
    const auto replace = nlohmann::json::error_handler_t::replace;
    return nlohmann::json::parse(
               nlohmann::json(options_.model_name()).dump(-1, ' ', false, replace))
        .get<std::string>();
  }

  bool model_is_in(const std::filesystem::path& folder) const {
    return lies_in(options_.model, folder);
  }

  /// Null for a model that starts at random.
  nlohmann::json weights_checksum() const {
    const std::optional<rt::io::Safetensors> weights = model_weights(options_);
    if (!weights) return nullptr;
    return weights->checksum();
  }

  /// A preset has no config.json, so its name stands in.
  std::uint32_t config_checksum() const {
    if (!model_is_folder(options_)) return checksum_of(options_.model);
    return checksum_of(json_if_there(std::filesystem::path(options_.model) / "config.json").dump());
  }

  const Options& options_;
  nlohmann::json files_;
  nlohmann::json adapter_;  ///< the checksum of --adapter, if there is one
};

}  // namespace trainer
