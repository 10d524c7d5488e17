// Switches a model between training and evaluation. The parts that the program has put in
// evaluation mode, such as a teacher or a frozen BatchNorm, stay there.
#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

#include "retape/train/task.hpp"

namespace retape::detail::training {

class Modes {
 public:
  explicit Modes(const Task& task) : task_(task) { choose(task.members()); }

  /// The number of modules that stay in evaluation mode.
  std::size_t held() const { return std::ranges::count(chosen_, false); }

  bool holds_all() const { return !chosen_.empty() && held() == chosen_.size(); }

  /// With true, each module gets the mode that the program chose for it.
  void set_training(bool training) {
    const Members model = task_.members();
    // A hook may have switched a part. One that has switched the whole model was only predicting.
    const auto trains = [](const bool* flag) { return *flag; };
    if (training_ && std::ranges::any_of(model.training_flags, trains)) choose(model);
    training_ = training;
    detail::set_training(model, training);
    for (std::size_t k = 0; k < std::min(chosen_.size(), model.training_flags.size()); ++k) {
      if (!chosen_[k]) *model.training_flags[k] = false;
    }
  }

 private:
  void choose(const Members& model) {
    chosen_.clear();
    for (const bool* flag : model.training_flags) chosen_.push_back(*flag);
  }

  const Task& task_;
  std::vector<bool> chosen_;  // whether each module that has a mode is to train
  bool training_ = true;
};

}  // namespace retape::detail::training
