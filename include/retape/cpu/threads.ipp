#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <exception>
#include <optional>
#include <utility>
#include <vector>

#include "retape/cpu/task_shares.hpp"
#include "retape/cpu/threads.hpp"

#ifdef _OPENMP
#include <omp.h>
#include <pthread.h>

#include "retape/cpu/thread_pool.hpp"
#ifdef __linux__
#include <sched.h>
#endif
#endif

namespace retape {

RETAPE_INLINE int get_num_threads() {
#ifdef _OPENMP
  return std::min(omp_get_max_threads(), omp_get_thread_limit());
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

inline thread_local bool in_shared_loop = false;

RETAPE_INLINE Index available_threads() {
#ifdef _OPENMP
  if (omp_in_parallel() != 0) return 1;
#endif
  return in_shared_loop ? 1 : get_num_threads();
}

RETAPE_INLINE OneLibraryThread::OneLibraryThread() : threads_(get_num_threads()) {
#ifdef _OPENMP
  omp_set_num_threads(1);
#endif
}

RETAPE_INLINE OneLibraryThread::~OneLibraryThread() {
#ifdef _OPENMP
  omp_set_num_threads(threads_);
#endif
}

inline thread_local std::chrono::steady_clock::time_point library_threads_until;

RETAPE_INLINE void note_library_threads() {
  library_threads_until = std::chrono::steady_clock::now() + std::chrono::seconds(1);
}

#ifdef _OPENMP
/// OMP_PROC_BIND binds the main thread to the first place, and a helper would inherit that. This
/// spreads the helpers over the places instead.
inline void bind_to_place([[maybe_unused]] int thread, [[maybe_unused]] int threads) {
#ifdef __linux__
  const int places = omp_get_num_places();
  if (places == 0) return;
  const int place = thread * places / threads;
  std::vector<int> ids(static_cast<std::size_t>(omp_get_place_num_procs(place)));
  omp_get_place_proc_ids(place, ids.data());
  cpu_set_t cores;
  CPU_ZERO(&cores);
  for (const int id : ids) CPU_SET(id, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
#endif
}

inline thread_local bool forked = false;

/// A forked child has neither the pool's threads nor OpenMP's.
inline const int watching_forks = pthread_atfork(nullptr, nullptr, [] {
  forked = true;
  library_threads_until = {};
});

/// The calling thread's pool. It is null once the thread's own objects have been destroyed, since
/// the destructor of a static object may still run a loop.
inline ThreadPool* pool_of(int threads) {
  thread_local bool ended = false;
  struct Holder {
    std::optional<ThreadPool> pool;
    ~Holder() { ended = true; }
  };
  if (ended) return nullptr;
  thread_local Holder own;
  if (std::exchange(forked, false) || !own.pool || own.pool->threads() != threads) {
    return &own.pool.emplace(threads, [threads](int thread) { bind_to_place(thread, threads); });
  }
  return &*own.pool;
}

/// A loop whose tasks the calling thread shares with its pool.
struct SharedLoop {
  TaskShares shares;
  const void* body;
  void (*call)(const void*, Index, Index);
  std::atomic<bool> failed{false};
  std::exception_ptr failure{};

  void run(int threads) {
    if (std::chrono::steady_clock::now() < library_threads_until) {
#pragma omp parallel num_threads(threads)
      work(this, omp_get_thread_num());
    } else if (ThreadPool* const pool = pool_of(threads)) {
      pool->run(&work, this);
    } else {
      work(this, 0);
    }
    if (failure) std::rethrow_exception(failure);
  }

  static void work(void* context, int thread) noexcept {
    SharedLoop& loop = *static_cast<SharedLoop*>(context);
    const RunningTasks running(thread);
    const OneLibraryThread alone;
    in_shared_loop = true;
    try {
      loop.shares.work(thread, [&](Index begin, Index end) { loop.call(loop.body, begin, end); });
    } catch (...) {
      if (!loop.failed.exchange(true)) loop.failure = std::current_exception();
    }
    in_shared_loop = false;
  }
};
#endif

RETAPE_INLINE void run_ranges(Index count, [[maybe_unused]] Index work_each, const void* body,
                              void (*call)(const void*, Index, Index)) {
  if (count <= 0 || rehearsing()) return;
#ifdef _OPENMP
  const Index work = std::clamp<Index>(work_each, 1, parallel_grain);
  if (count > 1 && count * work >= 2 * parallel_grain && available_threads() > 1) {
    const int threads = get_num_threads();
    SharedLoop loop{{count, threads, ceil_div(parallel_grain / 2, work)}, body, call};
    return loop.run(threads);
  }
#endif
  const RunningTasks running(0);
  call(body, 0, count);
}

}  // namespace detail::cpu
}  // namespace retape
