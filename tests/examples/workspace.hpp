// Runs the real trainers on small generated files.
#pragma once

#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <random>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "support/files.hpp"
#include "support/program.hpp"

namespace retape::testing {

using Numbers = std::vector<double>;

struct Run : ProgramResult {
  std::vector<nlohmann::ordered_json> records;

  /// The values of `key` in metrics.jsonl, with NaN for null.
  Numbers operator[](const std::string& key) const {
    Numbers values;
    for (const auto& record : records) {
      if (!record.contains(key)) continue;
      values.push_back(record[key].is_null() ? NAN : record[key].get<double>());
    }
    return values;
  }
};

inline void check_close(const Numbers& actual, const Numbers& expected, double tolerance = 1e-4) {
  REQUIRE(actual.size() == expected.size());
  for (std::size_t i = 0; i < actual.size(); ++i) {
    CAPTURE(i);
    CHECK(std::abs(actual[i] - expected[i]) <= tolerance * std::abs(expected[i]));
  }
}

inline void check_same_run(const Run& actual, const Run& expected, double tolerance) {
  for (const char* key : {"step", "lr", "val_samples"}) CHECK(actual[key] == expected[key]);
  for (const std::string key : {"loss", "grad_norm", "val_loss", "val_spearman"}) {
    CAPTURE(key);
    check_close(actual[key], expected[key], tolerance);
  }
  if (tolerance <= 1e-3) check_close(actual["val_accuracy"], expected["val_accuracy"], tolerance);
}

inline int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

/// A trainer, and the folder that it runs in.
struct TrainerFolder {
  explicit TrainerFolder(std::string name) : trainer(std::move(name)) {}

  ScratchFolder folder;
  std::string trainer;
  std::string suffix;    ///< of another build of it
  std::string launcher;  ///< what goes before the program

  std::string command(const std::string& arguments) const {
    return launcher + program(trainer + suffix) + arguments;
  }

  ProgramResult launch(const std::string& arguments) const {
    return run_command(command(arguments), folder);
  }

  /// It must succeed, with nothing on stderr but the `warning`, if there is one.
  Run run(const std::string& arguments, const std::string& warning = "") const {
    CAPTURE(arguments);
    Run result{launch(arguments), {}};
    CAPTURE(result.err);
    REQUIRE(result.status == 0);
    CHECK(std::ranges::count(result.err, '\n') == (warning.empty() ? 0 : 1));
    check_contains(result.err, warning);
    std::istringstream lines(read_file(folder / "out/metrics.jsonl"));
    for (std::string line; std::getline(lines, line);) {
      result.records.push_back(nlohmann::ordered_json::parse(line));
    }
    return result;
  }

  /// The lines of predictions.jsonl, after a run that must succeed.
  std::vector<nlohmann::json> predict(const std::string& arguments) const {
    CAPTURE(arguments);
    const ProgramResult result = launch(arguments);
    CAPTURE(result.err);
    REQUIRE(result.status == 0);
    std::vector<nlohmann::json> predictions;
    std::istringstream lines(read_file(folder / "out/predictions.jsonl"));
    for (std::string line; std::getline(lines, line);)
      predictions.push_back(nlohmann::json::parse(line));
    return predictions;
  }

  /// The line that a run without training data adds to the metrics.
  Run evaluate(const std::string& arguments, const std::string& warning = "") const {
    Run result = run(arguments, warning);
    REQUIRE(result["step"].back() == 0);
    result.records.erase(result.records.begin(), result.records.end() - 1);
    return result;
  }

  void check_fails(const std::string& arguments, const std::string& message) const {
    CAPTURE(arguments);
    const ProgramResult result = launch(arguments);
    CHECK(result.status == 1);
    CHECK(result.err.starts_with(trainer + ": "));
    CHECK(std::ranges::count(result.err, '\n') == 1);
    check_contains(result.err, message);
  }

  nlohmann::json json_in(const std::string& name) const {
    return nlohmann::json::parse(read_file(folder / name));
  }

  void write(const std::string& name, const std::string& bytes) const {
    std::filesystem::create_directories(std::filesystem::path(folder / name).parent_path());
    write_file(folder / name, bytes);
  }
};

/// For train_vit: 50 training and 21 validation images of 14 x 14 pixels, in three classes.
struct Workspace : TrainerFolder {
  Workspace() : TrainerFolder("train_vit") {
    write_images("train", {50, 14, 14});
    write_images("val", {21, 14, 14});
  }

  /// Noise, with every (label + 2)th byte brighter. Each byte is then scaled and shifted.
  void write_images(const std::string& name, const Shape& shape, int scale = 1,
                    int shift = 0) const {
    std::minstd_rand random(shape[0]);
    std::string images = idx_header(shape);
    std::string labels = idx_header({shape[0]});
    for (Index sample = 0; sample < shape[0]; ++sample) {
      const int label = static_cast<int>(random() % 3);
      labels += static_cast<char>(label);
      for (Index i = 0; i < shape.numel() / shape[0]; ++i) {
        const auto value = random() % 30 + (i % (label + 2) == 0 ? 70 : 0);
        images += static_cast<char>(value * scale + shift);
      }
    }
    write_gzip(folder / (name + "-images-idx3-ubyte.gz"), images);
    write_gzip(folder / (name + "-labels-idx1-ubyte.gz"), labels);
  }

  static inline const std::string model = "--model vit-mnist --threads 1 --output out ";
  static inline const std::string train_data = "--train-data train-images-idx3-ubyte.gz ";
  static inline const std::string val_data = "--val-data val-images-idx3-ubyte.gz ";

  Run train(const std::string& flags = "") const {
    return run(model + train_data + val_data + "--batch-size 16 " + flags);
  }

  void check_refused(const std::string& flags, const std::string& message) const {
    check_fails(model + train_data + val_data + flags, message);
  }
};

}  // namespace retape::testing
