// Compiles the list of ops/instances.hpp for retape::compiled. It lies beside the umbrella headers
// because it joins the ops to a backend.
#pragma once

#include "retape/cpu.hpp"
#include "retape/ops/instances.hpp"

#ifdef RETAPE_COMPILED
namespace retape::detail {
RETAPE_OPS(RETAPE_INSTANTIATE)
}  // namespace retape::detail
#endif
