// What a save records of its run's inputs, so that --resume can tell another run from the same one.
#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <filesystem>
#include <iostream>
#include <string>
#include <vector>

#include <retape/data/number.hpp>
#include <retape/io/files/file_tree.hpp>
#include <retape/io/state/saved_state.hpp>

#include "../../../examples/common/data.hpp"
#include "../../../examples/common/model_folder.hpp"
#include "retape/train/checksum.hpp"

namespace trainer {

class RunRecord {
 public:
  RunRecord(const Data& data, const Options& options, const rt::dist::World& world)
      : options_(options), speaks_(world.rank() == 0) {
    notes_ = as_utf8({{"objective", data.objective()},
                      {"data_checksum", data.checksum()},
                      {"validation", {options.val_data, data.size(Split::val)}},
                      {"model", {{"weights", weights_checksum()}, {"config", config_checksum()}}},
                      {"flags", options.recipe}});
    const auto require_same = [&](const char* key, const char* flag, const char* what) {
      const std::string own = notes_[key].dump();
      rt::require(rt::dist::all_gather(world, own).front() == own, flag, what,
                  " from those of rank 0");
    };
    require_same("data_checksum", "--train-data", "its samples differ");
    require_same("model", "--model", "its files differ");
  }

  const nlohmann::json& notes() const { return notes_; }

  void require_same_objective(const rt::io::SavedState& saved) const {
    const auto brief = [](const nlohmann::json& text) {
      const auto whole = text.get<std::string>();
      return whole.size() > 200 ? whole.substr(0, 200) + "..." : whole;
    };
    rt::require(saved.notes().at("objective") == notes_["objective"], "--resume",
                saved.folder().string(), " was trained for ", brief(saved.notes()["objective"]),
                ", but this run for ", brief(notes_["objective"]),
                saved.notes().contains("model")
                    ? ""
                    : "; it is of release 0.1, so see CHANGELOG.md for the flag that resumes it");
  }

  /// With no step left, no changed input could take effect, so each is an error.
  void resume(const rt::io::SavedState& saved, bool finished) {
    const nlohmann::json& before = saved.notes();
    const auto refuse = [&](const std::string& what) {
      rt::detail::fail("--resume", saved.folder().string(), " has no step left, and ", what,
                       "; give more --epochs to go on from it, or start afresh without --resume");
    };
    compare_model(saved, finished);
    if (before.at("data_checksum") != notes_["data_checksum"]) {
      if (finished) refuse("was trained on other samples than --train-data's");
      if (speaks_) {
        std::cerr << "warning: the training samples differ from the saved run's, so this epoch may "
                     "skip or repeat some\n";
      }
    }
    for (const auto& [flag, entry] : notes_["flags"].items()) {
      const std::string value = entry;
      const std::string earlier = before.at("flags").value(flag, value);
      if (means_the_same(flag, earlier, value)) continue;
      if (finished && flag != "--epochs" && flag != "--max-steps" && flag != "--model") {
        refuse(rt::detail::join("had ", flag, ' ', earlier, ", where this run has ", value));
      }
      std::cout << "changed     " << flag << ": " << value << ", where the saved run had "
                << earlier << '\n';
    }
    same_validation_ = before.value("validation", notes_["validation"]) == notes_["validation"];
  }

  /// Whether the resumed run's evaluations were of this run's --val-data.
  bool has_same_validation() const { return same_validation_; }

 private:
  /// As it reads back from a save. A file's name can be any bytes.
  static nlohmann::json as_utf8(const nlohmann::json& json) {
    return nlohmann::json::parse(
        json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
  }

  /// Null for a model that starts at random.
  nlohmann::json weights_checksum() const {
    const std::optional<rt::io::Safetensors> weights = model_weights(options_);
    if (!weights) return nullptr;
    std::uint32_t sum = 0;
    for (const auto& [name, tensor] : weights->tensors()) sum = checksum_of(tensor.bytes, sum);
    return sum;
  }

  /// Of a preset, its name.
  std::uint32_t config_checksum() const {
    if (!model_is_folder(options_)) return checksum_of(options_.model);
    return checksum_of(json_if_there(std::filesystem::path(options_.model) / "config.json").dump());
  }

  /// The save's weights replace --model's, so another model would be ignored in silence. The run's
  /// own export can stand in for the model that it started from.
  void compare_model(const rt::io::SavedState& saved, bool finished) {
    const nlohmann::json& before = saved.notes();
    const std::string name = before.at("flags").value("--model", options_.model);
    const auto run = std::filesystem::absolute(saved.folder() / "../..").lexically_normal();
    bool same = rt::detail::is_inside(options_.model, run / "model");
    if (!before.contains("model")) {  // a save of release 0.1 has only the name
      same |= !finished || name == options_.model || rt::detail::is_inside(options_.model, name);
    } else {
      const nlohmann::json& weights = notes_["model"]["weights"];
      same |= finished ? before["model"] == notes_["model"]
                       : weights.is_null() || before["model"].at("weights") == weights;
      notes_["model"]["weights"] = before["model"].at("weights");
      if (finished) notes_["model"] = before["model"];
    }
    rt::require(same, "--resume", saved.folder().string(), " started from --model ", name,
                ", whose files were not those that are now in ", options_.model,
                "; give that model, or start afresh without --resume");
  }

  /// "1e-3" is "0.001", and a flag that is not given has its default.
  bool means_the_same(const std::string& flag, std::string a, std::string b) const {
    const auto usual = options_.flag_defaults.find(flag);
    for (std::string* value : {&a, &b}) {
      if (*value == not_given && usual != options_.flag_defaults.end()) *value = usual->second;
    }
    const std::optional<double> number = rt::data::parse_number(a);
    return a == b || (number && number == rt::data::parse_number(b));
  }

  const Options& options_;
  bool speaks_;
  nlohmann::json notes_;
  bool same_validation_ = true;
};

}  // namespace trainer
