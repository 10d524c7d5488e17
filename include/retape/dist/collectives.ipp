#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/dist/collectives.hpp"
#include "retape/dist/group/packet.hpp"
#include "retape/dist/group/region.hpp"

namespace retape::detail {

/// Copies `x`, lets `start` begin a collective on the copy, and returns the copy once that has
/// ended.
template <class Start>
Array run_on_copy(const dist::World& world, std::string_view op, std::string_view variant,
                  const Variable& x, const Start& start) {
  Group& group = group_of(world);
  const std::string call = join(op, " (", variant, ") of ", *x.array.type, ' ', x.shape());
  Array copy = group.sharing_failure([&] {
    require(!x.tracked() || !grad_enabled, op,
            "it has no backward, but the tensor needs a gradient; detach it or use NoGrad");
    return x.array.copied(*x.array.type);
  });
  group.exchange(call);
  const Traced event(op, "communication");
  group.transfer([&] { group.communicator().wait(start(copy), call); });
  return copy;
}

}  // namespace retape::detail

namespace retape::detail {

RETAPE_INLINE std::string_view name_of(dist::ReduceOp op) {
  return std::array{"sum", "min", "max"}[static_cast<std::size_t>(op)];
}

RETAPE_INLINE void gather_bytes(const dist::World& world, std::string_view call,
                                std::string_view type, const void* own, std::size_t size,
                                void* all) {
  auto* next = static_cast<char*>(all);
  for (const std::string& packet : group_of(world).exchange(
           join(call, " of one ", type), {static_cast<const char*>(own), size})) {
    std::string_view rest = packet;
    next += take_bytes(rest, size).copy(next, size);
  }
}

RETAPE_INLINE Array all_reduce_copy(const dist::World& world, const Variable& x,
                                    dist::ReduceOp op) {
  return run_on_copy(world, "all_reduce", name_of(op), x, [&](const Array& array) {
    return world.communicator().all_reduce(numbers_of(array), op);
  });
}

RETAPE_INLINE Array broadcast_copy(const dist::World& world, const Variable& x, int root) {
  require(root >= 0 && root < world.size(), "broadcast", "root ", root, " must lie in [0, ",
          world.size(), ")");
  return run_on_copy(world, "broadcast", join("from rank ", root), x, [&](const Array& array) {
    return world.communicator().broadcast(bytes_of(array), root);
  });
}

}  // namespace retape::detail

namespace retape::dist {

RETAPE_INLINE std::vector<std::string> all_gather(const World& world, std::string_view text) {
  return detail::group_of(world).exchange("all_gather of a string", text);
}

}  // namespace retape::dist
