// Which evaluation of a run is the best so far, and whether the run has waited long enough for a
// better one. The best model itself is the save of its step.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <string>
#include <string_view>

#include "retape/train/loop/context.hpp"

namespace retape::detail::training {

class BestEvaluation {
 public:
  using Values = std::map<std::string, double>;

  explicit BestEvaluation(const Context& context)
      : context_(context), key_(context.options.best_by) {
    if (key_.empty() && context.options.patience) key_ = "val_loss";
    if (key_.empty()) return;
    const bool has_direction = key_.starts_with("min:") || key_.starts_with("max:");
    lowest_ = has_direction ? key_.starts_with("min:") : is_an_error(key_);
    if (has_direction) key_.erase(0, 4);
    if (!key_.starts_with("val_")) key_.insert(0, "val_");
  }

  bool is_wanted() const { return !key_.empty(); }
  /// Whether only an evaluation can show that there is such a key.
  bool key_is_in_doubt() const { return is_wanted() && key_ != "val_loss" && latest_ == 0; }
  std::string rule() const { return join(lowest_ ? "the lowest " : "the highest ", key_); }

  /// It is 0 until there is a best evaluation.
  Index step() const { return step_; }
  const Values& values() const { return values_; }
  double value() const { return values_.at(key_); }

  bool has_judged(Index step) const { return latest_ == step; }

  bool is_out_of_patience() const {
    return context_.options.patience && misses_ >= *context_.options.patience;
  }

  void require_key(const Values& values) const {
    std::string keys;
    for (const auto& [key, value] : values) keys += join(keys.empty() ? "" : ", ", key);
    require(values.contains(key_), context_.name("--best-by"), "an evaluation has no ", key_,
            "; its keys are ", keys);
  }

  /// Of equal evaluations the first is the best, and a NaN never is.
  void judge(Index step, const Values& values) {
    require_key(values);
    latest_ = step;
    const double now = values.at(key_);
    if (!std::isfinite(now) || (step_ > 0 && (lowest_ ? now >= value() : now <= value()))) {
      ++misses_;
      return;
    }
    step_ = step;
    values_ = values;
    misses_ = 0;
  }

  void forget() {
    step_ = latest_ = misses_ = 0;
    values_.clear();
  }

  /// A NaN becomes null, as it does in a file, so that the notes equal a copy of themselves.
  nlohmann::json notes() const {
    nlohmann::json values = nlohmann::json::object();
    for (const auto& [key, value] : values_)
      values[key] = std::isnan(value) ? nlohmann::json() : nlohmann::json(value);
    return {{"rule", rule()},
            {"step", step_},
            {"values", values},
            {"latest", latest_},
            {"misses", misses_}};
  }

  /// The notes of a run with another rule say nothing about this one.
  bool follows(const nlohmann::json& notes) const {
    return is_wanted() && notes.at("rule") == rule();
  }

  void resume(const nlohmann::json& notes) {
    step_ = notes.at("step").get<Index>();
    latest_ = notes.at("latest").get<Index>();
    misses_ = notes.at("misses").get<Index>();
    for (const auto& [key, value] : notes.at("values").items()) {
      values_[key] = value.is_null() ? std::nan("") : value.get<double>();
    }
  }

 private:
  /// Whether one of the words of the key says that less is better.
  static bool is_an_error(const std::string& key) {
    constexpr std::array words{"loss", "perplexity", "error", "mse", "rmse", "mae", "wer", "cer"};
    return std::ranges::any_of(words, [&](std::string_view word) {
      return join('_', key, '_').find(join('_', word, '_')) != std::string::npos;
    });
  }

  const Context& context_;
  std::string key_;
  bool lowest_ = true;
  Index step_ = 0;
  Index latest_ = 0;  // the step of the last evaluation
  Index misses_ = 0;  // the evaluations since the best
  Values values_;
};

}  // namespace retape::detail::training
