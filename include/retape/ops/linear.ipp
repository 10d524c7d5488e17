#pragma once

#include "retape/ops/linear.hpp"

namespace retape::detail {

RETAPE_INLINE Shape linear_shape(const Shape& x, const Shape& weight, const Shape* bias) {
  require(weight.rank() == 2 && x.rank() > 0 && x[-1] == weight[1], "linear", "an input of shape ",
          x, " does not fit a weight of ", weight, "; they must be [..., in] and [out, in]");
  if (bias != nullptr) {
    require(*bias == Shape{weight[0]}, "linear", "a bias of shape ", *bias,
            " does not fit a weight of ", weight, "; they must be [out] and [out, in]");
  }
  return x.with(-1, weight[0]);
}

}  // namespace retape::detail
