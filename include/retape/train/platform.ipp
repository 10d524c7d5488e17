// The bodies of platform.hpp.
#pragma once

#include "retape/dist/local.hpp"
#include "retape/dist/process/launcher.hpp"
#include "retape/train/platform.hpp"

namespace retape::detail::training {

RETAPE_INLINE dist::World only_rank(std::string_view transport, std::string_view target) {
  const long ranks = announced_ranks();
  require(ranks <= 1, "launch", "this is one of ", ranks,
          " ranks, but the program was built without ", transport,
          ", so each would train a copy of its own; link ", target, ", or start one process");
  return dist::local_world();
}

}  // namespace retape::detail::training
