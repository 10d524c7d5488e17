// Whether the calling thread is inside a task of `parallel_for`, where little but arithmetic is
// safe.
#pragma once

#include <string_view>

#include "retape/core/error.hpp"

namespace retape::detail {

/// The calling thread's number among those that run one `parallel_for`, and -1 outside its tasks.
/// A loop that runs on one thread sets it too, so a mistake shows at every size and thread count.
inline thread_local int task_thread = -1;

/// Budgets count only the memory of the op's own thread, and gradients are not shared safely.
inline void refuse_inside_task(std::string_view what, std::string_view remedy) {
  require(task_thread < 0, "parallel_for", "a task must not ", what, "; ", remedy);
}

}  // namespace retape::detail
