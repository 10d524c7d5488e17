// The description of one tensor in a safetensors file.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "retape/core/shape.hpp"

namespace retape::io {

/// A tensor as it lies in a file. Its bytes last as long as the Safetensors that opened the file.
struct StoredTensor {
  std::string dtype;  ///< as in the file: "F32", "BF16", "I64"
  Shape shape;
  std::span<const std::byte> bytes;  ///< row-major, and not always aligned
};

}  // namespace retape::io
