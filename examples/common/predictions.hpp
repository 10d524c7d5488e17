// What the trainers' lines of predictions.jsonl have in common.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <span>
#include <string>
#include <vector>

#include "model_folder.hpp"

namespace trainer {

/// What a batch of --predict knows of an image beside its pixels.
struct ImageToPredict {
  std::string file;
  rt::Size2d size = 0;
  std::string error{};  ///< why it could not be read

  /// The start of its line, in which `key` is null until there is a prediction.
  nlohmann::json line(const char* key, const nlohmann::json& output) const;
};

/// JSON holds doubles. This one prints with a float's digits, and reads back as the same float.
inline double with_float_digits(float value) {
  std::array<char, 32> text{};
  const char* const end = std::to_chars(text.data(), text.data() + text.size(), value).ptr;
  double number = 0;
  std::from_chars(text.data(), end, number);
  return number;
}

/// A list for each row of a model's outputs, or null for a row that is not finite.
inline std::vector<nlohmann::json> json_rows(std::span<const float> values, Index width) {
  std::vector<nlohmann::json> rows;
  for (; !values.empty(); values = values.subspan(width)) {
    const std::span<const float> row = values.first(width);
    rows.emplace_back();
    if (!std::ranges::all_of(row, [](float value) { return std::isfinite(value); })) continue;
    for (const float value : row) rows.back().push_back(with_float_digits(value));
  }
  return rows;
}

/// Why a sample has no prediction, or "". `input_error` is what was wrong with the sample itself.
inline std::string prediction_error(const std::string& input_error, const nlohmann::json& output) {
  if (!input_error.empty() || !output.is_null()) return input_error;
  return "the model's output is not finite";
}

inline nlohmann::json ImageToPredict::line(const char* key, const nlohmann::json& output) const {
  nlohmann::json start{{"image", file}, {key, nullptr}};
  if (const std::string cause = prediction_error(error, output); !cause.empty())
    start["error"] = cause;
  return start;
}

/// Sets the line's "label" and its probability, "score", or else its "error".
inline nlohmann::json with_class(nlohmann::json line, const nlohmann::json& logits,
                                 const std::string& input_error,
                                 const std::vector<std::string>& names) {
  line["label"] = line["score"] = nullptr;
  if (const std::string error = prediction_error(input_error, logits); !error.empty()) {
    line["error"] = error;
    return line;
  }
  const auto values = logits.get<std::vector<double>>();
  const auto best = std::ranges::max_element(values);
  double sum = 0;
  for (const double value : values) sum += std::exp(value - *best);
  line["label"] = names.at(best - values.begin());
  line["score"] = with_float_digits(static_cast<float>(1 / sum));
  return line;
}

inline void require_weights_to_predict(const Options& options) {
  rt::require(
      options.predict.empty() || !options.train_data.empty() || model_has_weights(options),
      "--predict", options.model,
      " has no weights, so its predictions would be chance; give a trained model, or --train-data");
}

}  // namespace trainer
