#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

#include "retape/dist/group/group.hpp"
#include "retape/dist/group/open_gathers.hpp"
#include "retape/tensor/tensor.hpp"

namespace retape {

namespace detail {
struct WorldState {
  explicit WorldState(std::unique_ptr<dist::Communicator> communicator)
      : group(std::move(communicator)) {}

  Group group;
  OpenGathers gathers;
  std::uint64_t reducers = 0;  ///< that all ranks have agreed on so far
};
}  // namespace detail

namespace dist {

/// A cheap handle to the processes that train together. One thread at a time may use it.
class World {
 public:
  explicit World(std::unique_ptr<Communicator> communicator)
      : state_(std::make_shared<detail::WorldState>(std::move(communicator))) {}

  // Declared so that a move copies, and no handle is ever empty.
  World(const World&) = default;
  World& operator=(const World&) = default;
  ~World() = default;

  int rank() const { return state_->group.rank(); }
  int size() const { return state_->group.size(); }
  /// Calls on it have no header, so ranks that disagree there hang or mix up their bytes.
  Communicator& communicator() const { return state_->group.communicator(); }

  /// Prints this rank and the cause, and ends every rank's process with a non-zero status.
  [[noreturn]] void abort(std::string_view cause) const { state_->group.abort(cause); }

 private:
  friend detail::Access;

  std::shared_ptr<detail::WorldState> state_;
};

}  // namespace dist

namespace detail {
inline Group& group_of(const dist::World& world) { return Access::state(world)->group; }

/// Without those that a failure or a sweep has ended since the last call.
inline OpenGathers& gathers_of(const dist::World& world) {
  WorldState& state = *Access::state(world);
  state.gathers.close_after(state.group.failures());
  state.gathers.forget_swept();
  return state.gathers;
}

}  // namespace detail

namespace dist {

/// Calls `function` on every rank. If it throws on any, all throw a GroupError that names that rank
/// and the cause: from their next collective, or else from here.
template <std::invocable Function>
auto fail_together(const World& world, Function&& function) {
  detail::Group& group = detail::group_of(world);
  const std::string_view call = "the end of fail_together";
  if constexpr (std::is_void_v<std::invoke_result_t<Function>>) {
    group.sharing_failure(std::forward<Function>(function));
    group.exchange(call);
  } else {
    auto result = group.sharing_failure(std::forward<Function>(function));
    group.exchange(call);
    return result;
  }
}

}  // namespace dist
}  // namespace retape
