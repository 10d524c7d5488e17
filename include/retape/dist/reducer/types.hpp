// What `DataParallel` passes to its reducer, and what a save keeps of the reducer.
#pragma once

#include <string_view>
#include <vector>

#include "retape/tensor/tensor.hpp"

namespace retape::detail {

/// One loss of a step, without its element type and device.
struct MicroBatch {
  Variable loss;
  double weight;
  BackwardOptions options;
  Array (*make_seed)(const Shape& shape, std::string_view op, double value);

  /// Whether a backward pass starts from this loss.
  bool seeded() const { return weight > 0 && loss.tracked(); }
};

/// Everything that decides the layout of the buckets, by parameter. With three or more ranks, the
/// rounding of a sum depends on its place in its bucket, so an exact resume needs the same layout.
struct BucketLayout {
  std::vector<double> ready_order;  ///< when in backward the gradient is ready, from 0 to 1; or -1
  std::vector<bool> in_bucket;
};

}  // namespace retape::detail
