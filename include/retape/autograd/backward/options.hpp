// What a caller gives to a backward pass.
#pragma once

#include "retape/autograd/tape/variable.hpp"

namespace retape {

struct BackwardOptions {
  /// Keeps the saved values, so that backward can go through the same entries again.
  bool retain_graph = false;
  /// Gradients of gradients are not supported: `true` throws.
  bool create_graph = false;
};

namespace detail {

inline void check_options(const BackwardOptions& options) {
  require(!options.create_graph, "backward", "gradients of gradients are not supported");
}

/// The gradient that a backward pass starts from.
struct Seed {
  Edge root;
  Array gradient;  ///< undefined on a rank that has no loss of its own
  /// The factor that a DataParallel has put into `gradient`. Hooks see gradients without it.
  double weight = 1;
};

}  // namespace detail
}  // namespace retape
