// Switches a model between training and evaluation. The parts that the program has put in
// evaluation mode, such as a teacher or a frozen BatchNorm, stay there.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <string>

#include "retape/train/task.hpp"

namespace retape::detail::training {

class Modes {
 public:
  explicit Modes(const Task& task)
      : task_(task), initial_(modes_of(task.members())), chosen_(initial_) {}
  Modes(const Modes&) = delete;
  Modes& operator=(const Modes&) = delete;

  /// Gives the model its modes back, however the run ends.
  ~Modes() {
    try {
      set_training(true);
    } catch (...) {  // NOLINT(bugprone-empty-catch): the run has reported a broken `visit` already
    }
  }

  /// The number of modules that stay in evaluation mode.
  std::size_t held() const { return std::ranges::count(chosen_, evaluates); }

  bool holds_all() const { return !chosen_.empty() && held() == chosen_.size(); }

  /// With true, each module gets the mode that the program chose for it.
  void set_training(bool training) {
    const Members model = task_.members();
    chosen_ = choice_in(model);
    training_ = training;
    apply(model);
  }

  /// A resumed run does not repeat the hooks that have chosen modes, so a save records them.
  nlohmann::json notes() const {
    return {{"initial", initial_}, {"chosen", choice_in(task_.members())}};
  }

  /// A program that now starts with other modes than the saved run keeps its own.
  void resume(const nlohmann::json& notes) {
    if (notes.at("initial").get<std::string>() != initial_) return;
    chosen_ = notes.at("chosen").get<std::string>();
    apply(task_.members());
  }

 private:
  static constexpr char trains = 't', evaluates = 'e';

  /// Returns one letter for each module that has a mode.
  static std::string modes_of(const Members& model) {
    std::string modes;
    for (const bool* flag : model.training_flags) modes += *flag ? trains : evaluates;
    return modes;
  }

  /// A hook may have switched a part. One that has switched the whole model was only predicting.
  std::string choice_in(const Members& model) const {
    const std::string present = modes_of(model);
    return training_ && present.find(trains) != std::string::npos ? present : chosen_;
  }

  void apply(const Members& model) const {
    detail::set_training(model, training_);
    for (std::size_t k = 0; k < std::min(chosen_.size(), model.training_flags.size()); ++k) {
      if (chosen_[k] == evaluates) *model.training_flags[k] = false;
    }
  }

  const Task& task_;
  std::string initial_;
  std::string chosen_;
  bool training_ = true;
};

}  // namespace retape::detail::training
