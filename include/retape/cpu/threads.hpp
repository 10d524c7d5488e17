#pragma once

#include <algorithm>
#include <exception>

#include "retape/core/allocation_hooks.hpp"
#include "retape/cpu/simd.hpp"
#include "retape/cpu/task_shares.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace retape {

namespace detail {
inline thread_local bool thread_count_chosen = false;
}  // namespace detail

/// How many threads the calling thread's CPU kernels use; 1 in a build without OpenMP.
inline int get_num_threads() {
#ifdef _OPENMP
  return omp_get_max_threads();
#else
  return 1;
#endif
}

/// For the calling thread. It overrides OMP_NUM_THREADS, and `mpi_world` leaves it as it is.
inline void set_num_threads(int count) {
  require(count > 0, "set_num_threads", "the count must be positive, not ", count);
  detail::thread_count_chosen = true;
#ifdef _OPENMP
  omp_set_num_threads(count);
#endif
}

namespace detail::cpu {

/// Less work than this, in elements, does not pay for waking another thread.
inline constexpr Index parallel_grain = 16384;

/// One inside a parallel region.
inline Index available_threads() {
#ifdef _OPENMP
  if (omp_in_parallel() != 0) return 1;
#endif
  return get_num_threads();
}

/// Tells apart the threads that run the tasks of one `parallel_for`.
inline Index thread_number() {
#ifdef _OPENMP
  return omp_get_thread_num();
#else
  return 0;
#endif
}

[[gnu::noinline]] inline void run_ranges(Index count, [[maybe_unused]] Index work_each,
                                         const void* body,
                                         void (*call)(const void*, Index, Index)) {
  if (count <= 0 || rehearsing()) return;
#ifdef _OPENMP
  if (count > 1 && count * work_each >= 2 * parallel_grain && available_threads() > 1) {
    TaskShares shares(count, get_num_threads(), ceil_div(parallel_grain / 2, work_each));
    std::exception_ptr failure;  // an exception must not leave the parallel region
#pragma omp parallel
    {
      try {
        shares.work(omp_get_thread_num(), [=](Index begin, Index end) { call(body, begin, end); });
      } catch (...) {
#pragma omp critical(retape_failure)
        failure = std::current_exception();
      }
    }
    if (failure) std::rethrow_exception(failure);
    return;
  }
#endif
  call(body, 0, count);
}

template <class Body>
[[gnu::flatten]] void run_tasks(const void* body, Index begin, Index end) {
  const Body local = *static_cast<const Body*>(body);  // a copy cannot alias what the loops write
  for (Index task = begin; task < end; ++task) local(task);
}

/// Calls `body(task)` for each task, on all threads if the work is worth it. Everything that the
/// body calls is inlined into it, so that its loops vectorise. A rehearsal skips it, so the body
/// allocates no Scratch, and a kernel touches elements nowhere else.
template <class Body>
void parallel_for(Index tasks, Index work_each, const Body& body) {
  run_ranges(tasks, std::max<Index>(work_each, 1), &body, &run_tasks<Body>);
}

/// Elements that are handled together, through buffers that stay in the first-level cache.
inline constexpr Index chunk_size = 512;

/// Calls `body(first, count)` for consecutive chunks of `total` elements.
template <class Body>
void parallel_chunks(Index total, const Body& body) {
  parallel_for(ceil_div(total, chunk_size), chunk_size, [total, body](Index chunk) {
    body(chunk * chunk_size, std::min(chunk_size, total - chunk * chunk_size));
  });
}

}  // namespace detail::cpu
}  // namespace retape
