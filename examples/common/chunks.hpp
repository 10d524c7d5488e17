// Embeds a contrastive batch a part at a time.
#pragma once

#include <algorithm>
#include <vector>

#include <retape/ops/concat.hpp>
#include <retape/tensor/checkpoint.hpp>

namespace trainer {

/// Joins the results of `encode(first, count)` for `rows` rows. Backward recomputes one chunk at a
/// time, so that only one's activations are in memory.
auto in_chunks(retape::Index rows, retape::Index size, const auto& encode) {
  if (rows <= size) return encode(0, rows);
  std::vector<decltype(encode(0, rows))> parts;
  for (retape::Index first = 0; first < rows; first += size) {
    parts.push_back(
        retape::checkpoint([&] { return encode(first, std::min(size, rows - first)); }));
  }
  return retape::concat(parts, 0);
}

}  // namespace trainer
