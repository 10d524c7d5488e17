#pragma once

#include "retape/cpu/elementwise.hpp"

namespace retape::detail::cpu {

#ifdef RETAPE_COMPILED
RETAPE_ELEMENTWISE_KERNELS(RETAPE_INSTANTIATE)
#endif

}  // namespace retape::detail::cpu
