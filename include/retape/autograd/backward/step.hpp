#pragma once

#include <cstddef>
#include <cstdint>

#include "retape/autograd/tape/entry.hpp"

namespace retape::detail {

/// One instruction of a sweep. Any list of them will do in which a value is kept by the tape, or
/// recomputed, before its use.
struct Step {
  enum class Kind : std::uint8_t {
    recompute,  ///< run the entry's forward again
    backward,   ///< its outputs' gradients are complete: pass them to its inputs
    bucket,     ///< its parameters' gradients are complete: start their reduction
  };

  Kind kind;
  Entry* entry = nullptr;
  std::size_t bucket = 0;
};

}  // namespace retape::detail
