// Switches a model between training and evaluation, and keeps in evaluation mode the parts that the
// program has put there, such as a teacher or a frozen BatchNorm.
#pragma once

#include <algorithm>
#include <cstddef>
#include <mutex>
#include <vector>

#include "retape/train/loop/model_id.hpp"
#include "retape/train/task.hpp"

namespace retape::detail::training {

class Modes {
 public:
  /// A model that is wholly in evaluation mode shows no choice of the program's. It keeps the
  /// choice that an earlier run saw, if there was one.
  explicit Modes(const Task& task) : task_(task) {
    const Members model = task.members();
    const std::scoped_lock lock(mutex);
    std::erase_if(earlier, [&](const Choice& choice) {
      if (!choice.model.matches(model)) return choice.model.is_gone();
      if (choice.flags == model.training_flags.size()) {
        held_ = choice.held;
      } else {  // modules were added or removed, so positions have shifted
        hold_by_address(model, choice.addresses);
      }
      return true;
    });
    observe(model);
    remember(model);
  }

  /// The number of modules that stay in evaluation mode.
  std::size_t held() const { return held_.size(); }

  void set_training(bool training) {
    const Members model = task_.members();
    if (training_) {  // a hook may have switched a part since the last call
      const std::vector<std::size_t> before = held_;
      observe(model);
      if (held_ != before) {
        const std::scoped_lock lock(mutex);
        std::erase_if(earlier, [&](const Choice& choice) { return choice.model.matches(model); });
        remember(model);
      }
    }
    training_ = training;
    detail::set_training(model, training);
    for (const std::size_t k : held_) {
      if (k < model.training_flags.size()) *model.training_flags[k] = false;
    }
  }

 private:
  struct Choice {
    ModelId model;
    std::size_t flags;
    std::vector<std::size_t> held;
    std::vector<const bool*> addresses;  ///< of the held flags; they are only compared
  };

  void observe(const Members& model) {
    const std::vector<bool*>& flags = model.training_flags;
    if (std::ranges::none_of(flags, [](const bool* flag) { return *flag; })) return;
    held_.clear();
    for (std::size_t k = 0; k < flags.size(); ++k) {
      if (!*flags[k]) held_.push_back(k);
    }
  }

  void hold_by_address(const Members& model, const std::vector<const bool*>& addresses) {
    held_.clear();
    for (std::size_t k = 0; k < model.training_flags.size(); ++k) {
      if (std::ranges::count(addresses, model.training_flags[k]) > 0) held_.push_back(k);
    }
  }

  void remember(const Members& model) const {
    if (held_.empty()) return;
    Choice choice{ModelId(model), model.training_flags.size(), held_, {}};
    for (const std::size_t k : held_) choice.addresses.push_back(model.training_flags[k]);
    earlier.push_back(std::move(choice));
  }

  static inline std::mutex mutex;
  static inline std::vector<Choice> earlier;

  const Task& task_;
  std::vector<std::size_t> held_;  ///< positions among the model's `training` flags
  bool training_ = false;
};

}  // namespace retape::detail::training
