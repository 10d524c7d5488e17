// `World`, the handle to the ranks of a job, and `fail_together`.
#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>
#include <utility>

#include "retape/dist/group/group.hpp"
#include "retape/tensor/tensor.hpp"

namespace retape {

namespace detail {
class OpenGathers;
struct WorldState;
}  // namespace detail

namespace dist {

/// A cheap handle to the processes that train together. One thread at a time may use it.
class World {
 public:
  explicit World(std::unique_ptr<Communicator> communicator);

  // These are declared so that a move copies, and no handle is ever empty.
  World(const World&) = default;
  World& operator=(const World&) = default;
  ~World() = default;

  int rank() const;
  int size() const;
  /// The raw transport. Its calls exchange no header, so ranks that disagree in one of them hang or
  /// mix up their bytes.
  Communicator& communicator() const;

  /// Prints this rank and the cause, and ends every rank's process with a non-zero status.
  [[noreturn]] void abort(std::string_view cause) const;

 private:
  friend detail::Access;

  std::shared_ptr<detail::WorldState> state_;
};

}  // namespace dist

namespace detail {
Group& group_of(const dist::World& world);

/// The world's open gathers, after dropping those that a failure or a backward pass has ended.
OpenGathers& gathers_of(const dist::World& world);

}  // namespace detail

namespace dist {

/// Calls `function` on every rank. If it throws on any rank, every rank throws a GroupError that
/// names that rank and the cause. The others throw from their next collective, or else from here.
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

#ifndef RETAPE_COMPILED
#include "retape/dist/world.ipp"
#endif
