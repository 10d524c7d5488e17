// The state that all copies of a `World` share.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

#include "retape/dist/group/group.hpp"
#include "retape/dist/group/open_gathers.hpp"

namespace retape::detail {

struct WorldState {
  explicit WorldState(std::unique_ptr<dist::Communicator> communicator)
      : group(std::move(communicator)) {}

  Group group;
  OpenGathers gathers;
  std::uint64_t reducers = 0;  ///< how many DataParallels this world has made
};

}  // namespace retape::detail
