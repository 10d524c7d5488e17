#pragma once

#include "retape/cpu/reduction.hpp"

namespace retape::detail::cpu {

#ifdef RETAPE_COMPILED
RETAPE_REDUCTION_KERNELS(RETAPE_INSTANTIATE)
#endif

}  // namespace retape::detail::cpu
