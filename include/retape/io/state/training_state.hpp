// Names the objects of a run that a save holds.
#pragma once

#include <vector>

#include "retape/core/random.hpp"
#include "retape/dist/data_parallel.hpp"
#include "retape/io/state/base_weights.hpp"
#include "retape/optim/grad_scaler.hpp"

namespace retape::io {

/// The live objects of a run, between two steps. A save also holds the thread's default generator,
/// and the buffers of the parameters' modules.
struct TrainingState {
  ParameterList parameters;
  std::vector<optim::Optimizer*> optimizers{};
  optim::GradScaler* scaler = nullptr;
  /// With a DataParallel, all ranks must save and restore together.
  dist::DataParallel* parallel = nullptr;
  std::vector<Generator*> generators{};
  const BaseWeights* base = nullptr;
};

}  // namespace retape::io
