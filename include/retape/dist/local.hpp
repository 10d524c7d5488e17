// A world of one rank, which needs no transport.
#pragma once

#include "retape/dist/world.hpp"

namespace retape::dist {

/// Returns a world of this process alone, so that one program works with and without MPI.
World local_world();

}  // namespace retape::dist

#ifndef RETAPE_COMPILED
#include "retape/dist/local.ipp"
#endif
