// A loop that one functor runs on either device, for the kernels of ops.
#pragma once

#include <concepts>
#include <string_view>
#include <type_traits>

#include "retape/core/device.hpp"
#include "retape/core/shape.hpp"

namespace retape {

/// A functor whose const call operator takes an index. For a GPU, that operator is marked
/// RETAPE_HOST_DEVICE, and the functor's pointers lead to the GPU's memory.
template <class Task>
concept IndexTask = std::is_trivially_copyable_v<Task> && std::invocable<const Task&, Index>;

/// Calls `task(index)` for each index below `count`, in no fixed order: through `parallel_for` on
/// the CPU, and with one thread for each index on a GPU. `work_each` is about the number of
/// elements that one call touches, and `name` appears in errors.
template <DeviceTag Device, IndexTask Task>
void for_each_index(std::string_view name, Index count, Index work_each, const Task& task) {
  detail::StorageBackend<Device>::each_index(name, count, work_each, task);
}

}  // namespace retape
