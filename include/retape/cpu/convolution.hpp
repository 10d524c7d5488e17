// The CPU's convolutions, which oneDNN computes if the build has it.
#pragma once

#include "retape/core/conv_geometry.hpp"

namespace retape::detail::cpu {

struct Convolution {
  template <class T, class Out>
  static bool convolve(ConvPass pass, const ConvGeometry& g, const T* first, const T* second,
                       Out* result);
};

}  // namespace retape::detail::cpu

#ifndef RETAPE_COMPILED
#include "retape/cpu/convolution.ipp"
#endif
