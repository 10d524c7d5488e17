// Lets attention and convolutions on the GPU use cuDNN. Include this in one file of the program, at
// best a .cpp that has nothing else, since it is slow to compile. The linker would drop that file
// from a static library: nothing refers to it.
#pragma once

#include "retape/cuda/cudnn/attention.hpp"
#include "retape/cuda/cudnn/convolution.hpp"

namespace retape::detail::gpu::cudnn {

/// Touches neither cuDNN nor the GPU, so the program starts without a driver.
inline const bool installed = [] {
  fused_attention = &attention;
  library_convolution = &convolve;
  return true;
}();

}  // namespace retape::detail::gpu::cudnn
