// The edited Hugging Face folders that fixtures/make_folder_edits.py describes, with transformers'
// answer for each.
#pragma once

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <functional>
#include <string>
#include <vector>

#include "support/files.hpp"

namespace retape::testing {

inline std::vector<nlohmann::json> folder_edits(const std::string& file) {
  std::ifstream lines(RETAPE_FIXTURES "/folder_edits/" + file);
  std::vector<nlohmann::json> edits;
  for (std::string line; std::getline(lines, line);) edits.push_back(nlohmann::json::parse(line));
  REQUIRE(!edits.empty());
  return edits;
}

struct EditedFolder : ScratchFolder {
  explicit EditedFolder(const nlohmann::json& edit) {
    const std::filesystem::path fixtures = RETAPE_FIXTURES;
    if (edit.contains("base")) {
      std::filesystem::copy(fixtures / "models" / edit["base"].get<std::string>(), path());
      edit_config(edit);
    }
    const nlohmann::json files = edit.value("files", nlohmann::json::object());
    for (const auto& [name, content] : files.items()) {
      std::filesystem::remove(*this / name);
      if (content.is_object()) write_file(*this / name, content.dump());
      if (!content.is_string()) continue;
      std::filesystem::copy(fixtures / content.get<std::string>(), *this / name);
    }
  }

  std::string path() const { return *this / ""; }

 private:
  void edit_config(const nlohmann::json& edit) const {
    nlohmann::json patch = nlohmann::json::array();
    const nlohmann::json values = edit.value("config", nlohmann::json::object());
    for (const auto& [pointer, value] : values.items()) {
      patch.push_back({{"op", "add"}, {"path", pointer}, {"value", value}});
    }
    for (const nlohmann::json& pointer : edit.value("without", nlohmann::json::array())) {
      patch.push_back({{"op", "remove"}, {"path", pointer}});
    }
    const std::string file = *this / "config.json";
    write_file(file, nlohmann::json::parse(read_file(file)).patch(patch).dump());
  }
};

struct FolderOutput {
  Shape shape;
  std::vector<float> values;
};

/// `compute` must give transformers' answer for the folder, or throw an Error that names the cause.
inline void check_edit(const nlohmann::json& edit,
                       const std::function<FolderOutput(const std::string& folder)>& compute) {
  INFO(edit.dump().substr(0, 600));
  FolderOutput output;
  try {
    output = compute(EditedFolder(edit).path());
  } catch (const Error& error) {
    const std::string message = error.what();
    INFO(message);
    CHECK((edit.contains("cause") &&
           message.find(edit["cause"].get<std::string>()) != std::string::npos));
    return;
  }
  CHECK(std::ranges::equal(output.shape, edit["shape"].get<std::vector<Index>>()));
  const auto answer = edit["answer"].get<std::vector<double>>();
  bool agrees = true;
  for (std::size_t k = 0; k < answer.size(); ++k) {
    const double ours = output.values.at(k * (output.values.size() - 1) / (answer.size() - 1));
    agrees &= std::abs(ours - answer[k]) <= 1e-5 * std::max(1.0, std::abs(answer[k]));
  }
  CHECK(agrees);
}

}  // namespace retape::testing
