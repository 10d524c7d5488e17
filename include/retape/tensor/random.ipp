#pragma once

#include <numeric>
#include <span>

#include "retape/tensor/random.hpp"

namespace retape::detail {

RETAPE_INLINE void write_random_order(std::span<Index> order, const RandomDraw& draw) {
  std::iota(order.begin(), order.end(), Index{0});
  for (std::size_t left = order.size(); left > 1; --left) {
    std::swap(order[left - 1], order[random_below(draw, left, left)]);
  }
}

}  // namespace retape::detail
