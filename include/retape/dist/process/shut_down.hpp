#pragma once

#include <limits>

#include "retape/dist/group/group.hpp"

namespace retape::detail {

/// A rank that simply left would keep the others waiting. So it sends a last header, and throws if
/// that meets any other call.
inline void say_farewell(Group& group, bool after_failure) {
  if (group.in_transfer()) group.abort("it exited in the middle of a collective");
  if (!after_failure) {  // rank 0 may take any time to write its results
    group.communicator().set_timeout(dist::Seconds(std::numeric_limits<double>::infinity()));
  }
  group.exchange("the end of its program");
}

}  // namespace retape::detail
