#pragma once

#include "retape/cpu/ranking.hpp"

namespace retape::detail::cpu {

#ifdef RETAPE_COMPILED
RETAPE_RANKING_KERNELS(RETAPE_INSTANTIATE)
#endif

}  // namespace retape::detail::cpu
