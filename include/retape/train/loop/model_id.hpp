// Recognises a model from one call of `fit` or `evaluate` to the next.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <unordered_set>
#include <vector>

#include "retape/nn/module.hpp"

namespace retape::detail::training {

/// A model is known by its trainable parameters, since its address may be reused and its frozen
/// parts may be shared with other models. A frozen parameter counts once it has changed, as when
/// trained adapters are merged into it. This object keeps no parameter alive.
class ModelId {
 public:
  explicit ModelId(const Members& model) {
    for (const auto& [name, state] : model.parameters) {
      parameters_.push_back({state, state->trainable, state->version});
    }
  }

  bool is_gone() const {
    return std::ranges::all_of(parameters_, [](const Seen& seen) { return seen.state.expired(); });
  }

  bool matches(const Members& model) const {
    std::unordered_set<const ParameterState*> present;
    for (const auto& [name, state] : model.parameters) present.insert(state.get());
    return std::ranges::any_of(parameters_, [&](const Seen& seen) {
      const std::shared_ptr<ParameterState> state = seen.state.lock();
      if (!present.contains(state.get())) return false;
      return seen.trainable || (state->version != seen.version && !has_trainable_left());
    });
  }

 private:
  struct Seen {
    std::weak_ptr<ParameterState> state;
    bool trainable;
    std::uint64_t version;
  };

  bool has_trainable_left() const {
    return std::ranges::any_of(parameters_, [](const Seen& seen) {
      const std::shared_ptr<ParameterState> state = seen.state.lock();
      return seen.trainable && state && state->owners > 0;
    });
  }

  std::vector<Seen> parameters_;
};

}  // namespace retape::detail::training
