// Turns the flags into what the loop takes: a model that is ready to train, its optimizer, and
// hooks for its rates, its saves and its export.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include <retape/io/state/base_weights.hpp>

#include "model_record.hpp"
#include "rates.hpp"
#include "task.hpp"

namespace trainer {

class Recipe {
 public:
  /// Loads --model, freezes what the flags name and adds any adapters.
  Recipe(AnyTask& task, const AnyData& data, const Options& options,
         const std::function<double()>& head_input_norm);

  /// Null for a run that only evaluates.
  rt::optim::Optimizer* optimizer() const { return optimizer_.get(); }

  /// The hooks refer to this object.
  rt::train::Hooks hooks();

 private:
  /// The first hook that the loop calls in a run that trains.
  rt::train::Rates choose_rates(Index total_steps, const rt::io::SavedState* resumed);

  AnyTask& task_;
  const AnyData& data_;
  const Options& options_;
  Start start_{};
  Rates rates_;
  std::unique_ptr<rt::optim::Optimizer> optimizer_;
  std::optional<ModelRecord> record_;
  std::optional<rt::io::BaseWeights> base_;  ///< of a run with adapters
};

}  // namespace trainer

#ifndef RETAPE_COMPILED
#include "recipe.ipp"
#endif
