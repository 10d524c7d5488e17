// Recognises a model from one call of `fit` or `evaluate` to the next.
#pragma once

#include <algorithm>
#include <memory>
#include <unordered_set>
#include <vector>

#include "retape/nn/module.hpp"

namespace retape::detail::training {

/// A model is known by its trainable parameters, since its address may be reused and its frozen
/// parts may be shared with other models. This object does not keep them alive.
class ModelId {
 public:
  explicit ModelId(const Members& model) {
    for (const auto& [name, state] : model.parameters) {
      if (state->trainable) states_.emplace_back(state);
    }
  }

  bool is_gone() const {
    return std::ranges::all_of(states_, [](const auto& state) { return state.expired(); });
  }

  bool matches(const Members& model) const {
    std::unordered_set<const ParameterState*> present;
    for (const auto& [name, state] : model.parameters) present.insert(state.get());
    return std::ranges::any_of(
        states_, [&](const auto& state) { return present.contains(state.lock().get()); });
  }

 private:
  std::vector<std::weak_ptr<ParameterState>> states_;
};

}  // namespace retape::detail::training
