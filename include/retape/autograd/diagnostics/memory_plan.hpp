// How a MemoryLimit has divided the memory of a rank.
#pragma once

#include <cstddef>
#include <ostream>
#include <string>

#include "retape/core/shape.hpp"

namespace retape {

struct MemoryPlan {
  /// The bytes of one kind that are in memory for good, and those that are fetched for each use.
  struct Share {
    std::size_t kept_bytes = 0;
    std::size_t offloaded_bytes = 0;
  };

  std::size_t limit_bytes = 0;
  std::size_t overhead_bytes = 0;  ///< the program, its data and a reserve: all but tensors
  std::size_t window_bytes = 0;    ///< for offloaded blocks while they are in use or on their way
  Share weights{};                 ///< those that train, with their masters
  Share frozen_weights{};
  Share gradients{};
  Share optimizer_state{};
  Share activations{};       ///< `kept_bytes` is their budget
  double recomputation = 0;  ///< its cost, as a share of a forward pass
  std::string tier{};        ///< the spill folder, or "pinned host memory"
  /// The frozen weights that are read from the model's own file, and so are never written.
  std::size_t model_file_bytes = 0;
  Index micro_batches = 1;  ///< in a step; set it for `written_bytes`

  /// What a training step writes to the tier.
  std::size_t written_bytes() const {
    return weights.offloaded_bytes + optimizer_state.offloaded_bytes +
           static_cast<std::size_t>(micro_batches) *
               (gradients.offloaded_bytes + activations.offloaded_bytes);
  }
};

/// Prints a row for each kind of memory, and then what a step recomputes and writes.
std::ostream& operator<<(std::ostream& out, const MemoryPlan& plan);

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/autograd/diagnostics/memory_plan.ipp"
#endif
