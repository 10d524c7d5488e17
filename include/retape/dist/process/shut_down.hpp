// How a rank leaves its job without making the other ranks hang.
#pragma once

#include <limits>

#include "retape/dist/group/group.hpp"

namespace retape::detail {

/// A rank that simply exited would keep the others waiting, so it exchanges a last header. That
/// throws on every rank if another rank is still at some other collective.
inline void shut_down(Group& group, bool after_failure) {
  if (group.in_transfer()) group.abort("it exited in the middle of a collective");
  if (!after_failure) {  // rank 0 may take any time to write its results
    group.communicator().set_timeout(dist::Seconds(std::numeric_limits<double>::infinity()));
  }
  group.exchange("the end of its program");
}

}  // namespace retape::detail
