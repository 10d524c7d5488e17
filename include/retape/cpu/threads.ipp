#pragma once

#include <exception>
#include <utility>

#include "retape/cpu/task_shares.hpp"
#include "retape/cpu/threads.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace retape {

RETAPE_INLINE int get_num_threads() {
#ifdef _OPENMP
  return omp_get_max_threads();
#else
  return 1;
#endif
}

RETAPE_INLINE void set_num_threads(int count) {
  require(count > 0, "set_num_threads", "the count must be positive, not ", count);
  detail::thread_count_chosen = true;
#ifdef _OPENMP
  omp_set_num_threads(count);
#endif
}

namespace detail::cpu {

/// Marks the calling thread as one that runs tasks.
class [[nodiscard]] RunningTasks {
 public:
  explicit RunningTasks(int thread) : outer_(std::exchange(task_thread, thread)) {}
  RunningTasks(const RunningTasks&) = delete;
  RunningTasks& operator=(const RunningTasks&) = delete;
  ~RunningTasks() { task_thread = outer_; }

 private:
  int outer_;
};

RETAPE_INLINE Index available_threads() {
#ifdef _OPENMP
  if (omp_in_parallel() != 0) return 1;
#endif
  return get_num_threads();
}

RETAPE_INLINE void run_ranges(Index count, [[maybe_unused]] Index work_each, const void* body,
                              void (*call)(const void*, Index, Index)) {
  if (count <= 0 || rehearsing()) return;
#ifdef _OPENMP
  const Index work = std::clamp<Index>(work_each, 1, parallel_grain);
  if (count > 1 && count * work >= 2 * parallel_grain && available_threads() > 1) {
    TaskShares shares(count, get_num_threads(), ceil_div(parallel_grain / 2, work));
    std::exception_ptr failure;  // an exception must not leave the parallel region
#pragma omp parallel
    {
      const RunningTasks running(omp_get_thread_num());
      try {
        shares.work(task_thread, [=](Index begin, Index end) { call(body, begin, end); });
      } catch (...) {
#pragma omp critical(retape_failure)
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
    return;
  }
#endif
  const RunningTasks running(0);
  call(body, 0, count);
}

}  // namespace detail::cpu
}  // namespace retape
