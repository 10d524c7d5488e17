// The instructions that a backward pass consists of.
#pragma once

#include <cstddef>
#include <cstdint>

#include "retape/autograd/tape/entry.hpp"

namespace retape::detail {

/// A list of steps is valid if each value that a step reads is either kept by the tape or
/// recomputed by an earlier step.
struct Step {
  enum class Kind : std::uint8_t {
    recompute,  ///< run the entry's forward again
    backward,   ///< pass the gradients of the entry's outputs to its inputs
    bucket,     ///< start the all-reduce of a bucket whose gradients are complete
  };

  Kind kind;
  Entry* entry = nullptr;
  std::size_t bucket = 0;
};

}  // namespace retape::detail
