// What a caller gives to a backward pass.
#pragma once

#include <span>
#include <vector>

#include "retape/autograd/tape/variable.hpp"

namespace retape {

struct BackwardOptions {
  /// Keeps the saved values, so that backward can go through the same entries again.
  bool retain_graph = false;
  /// Records the backward pass, so that the gradients can be differentiated. It also keeps the
  /// saved values. The program must include <retape/higher_order.hpp>.
  bool create_graph = false;
};

namespace detail {

/// The backward passes for `create_graph`. <retape/higher_order.hpp> supplies them, so that other
/// programs do not compile them.
struct RecordedPasses {
  void (*backward)(const Variable& root, const Variable& seed);
  std::vector<Variable> (*gradients)(std::span<const Edge> roots, std::span<const Variable> seeds,
                                     std::span<const Edge> targets);
};

inline const RecordedPasses* recorded_passes = nullptr;

/// The gradient that a backward pass starts from.
struct Seed {
  Edge root;
  Array gradient;  ///< undefined on a rank that has no loss of its own
  /// The factor that a DataParallel has put into `gradient`. Hooks see gradients without it.
  double weight = 1;
};

}  // namespace detail
}  // namespace retape
