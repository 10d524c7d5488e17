#pragma once

#include "retape/ops/normalization.hpp"

namespace retape::detail {

RETAPE_INLINE void check_norm(std::string_view op, InputShapes in, const Shape& normalized,
                              double eps) {
  const int rank = in[0].rank();
  require(!normalized.empty() && rank >= normalized.rank() &&
              in[0].slice(rank - normalized.rank(), rank) == normalized,
          op, "an input of shape ", in[0], " must end in the normalized shape ", normalized);
  for (const int affine : {1, 2}) {
    if (!in.has(affine)) continue;
    require(in[affine] == normalized, op, affine == 1 ? "a weight" : "a bias", " of shape ",
            in[affine], " must have the normalized shape ", normalized);
  }
  require(eps >= 0, op, "eps must not be negative, but it is ", eps);
}

}  // namespace retape::detail
