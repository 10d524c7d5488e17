// The two numbers that turn a row of logits into its softmax.
#pragma once

#include "retape/core/math.hpp"

namespace retape::detail {

/// softmax(x) = exp(x - shift) / total. A row of -inf alone has a shift and a total of 0.
template <class C>
struct Normaliser {
  C shift;
  C total;

  RETAPE_HOST_DEVICE C inverse() const { return total == 0 ? C{0} : 1 / total; }
  RETAPE_HOST_DEVICE C log_total() const { return total == 0 ? C{0} : math::log(total); }
};

}  // namespace retape::detail
