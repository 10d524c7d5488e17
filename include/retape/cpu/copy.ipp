#pragma once

#include "retape/cpu/copy.hpp"

namespace retape::detail::cpu {

#ifdef RETAPE_COMPILED
RETAPE_COPY_KERNELS(RETAPE_INSTANTIATE)
#endif

}  // namespace retape::detail::cpu
