#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "retape/dist/group/world_state.hpp"
#include "retape/dist/world.hpp"

namespace retape::dist {

RETAPE_INLINE World::World(std::unique_ptr<Communicator> communicator)
    : state_(std::make_shared<detail::WorldState>(std::move(communicator))) {}

RETAPE_INLINE int World::rank() const { return state_->group.rank(); }

RETAPE_INLINE int World::size() const { return state_->group.size(); }

RETAPE_INLINE Communicator& World::communicator() const { return state_->group.communicator(); }

RETAPE_INLINE void World::abort(std::string_view cause) const { state_->group.abort(cause); }

}  // namespace retape::dist

namespace retape::detail {

RETAPE_INLINE Group& group_of(const dist::World& world) { return Access::state(world)->group; }

RETAPE_INLINE OpenGathers& gathers_of(const dist::World& world) {
  WorldState& state = *Access::state(world);
  state.gathers.close_after(state.group.failures());
  state.gathers.forget_finished();
  return state.gathers;
}

}  // namespace retape::detail
