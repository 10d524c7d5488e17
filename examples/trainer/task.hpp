#pragma once

#include <span>

#include <retape/retape.hpp>

#include "options.hpp"

namespace trainer {

enum class Split { train, val };

/// Sums over a batch, not means, so that batches of any size add up.
struct BatchSums {
  rt::Tensor<float> loss;
  Index correct;
};

/// A model with its data: all that the loop needs from a trainer.
class Task {
 public:
  virtual ~Task() = default;

  virtual rt::ParameterList parameters() = 0;

  /// The number of samples; 0 for a split that was not given.
  virtual Index size(Split split) const = 0;

  /// Runs the model on these samples, in training mode only for the training split. At the end of
  /// an epoch, a rank may get none.
  virtual BatchSums forward(Split split, std::span<const Index> samples) = 0;
};

}  // namespace trainer
