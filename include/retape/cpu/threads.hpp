// The CPU's threads, and the loops through which the kernels of all ops use them. Only threads.ipp
// sees OpenMP, so with retape::compiled the library's flags alone decide whether there are threads.
#pragma once

#include <algorithm>
#include <concepts>
#include <span>

#include "retape/core/task_thread.hpp"
#include "retape/cpu/memory.hpp"
#include "retape/cpu/simd.hpp"

namespace retape {

/// How many threads the calling thread's CPU kernels use; 1 in a build without OpenMP.
int get_num_threads();

/// Sets that count for the calling thread. It overrides OMP_NUM_THREADS, and `mpi_world` leaves it
/// as it is.
void set_num_threads(int count);

namespace detail {
inline thread_local bool thread_count_chosen = false;
}  // namespace detail

namespace detail::cpu {

/// Less work than this, in elements, does not pay for waking another thread.
inline constexpr Index parallel_grain = 16384;

/// So many elements are handled together, through buffers that stay in the first-level cache.
inline constexpr Index chunk_size = 512;

/// The threads that a loop would get now. Inside a loop that has several, that is one.
Index available_threads();

/// While in scope, a library that uses OpenMP stays on the calling thread.
class [[nodiscard]] OneLibraryThread {
 public:
  OneLibraryThread();
  OneLibraryThread(const OneLibraryThread&) = delete;
  OneLibraryThread& operator=(const OneLibraryThread&) = delete;
  ~OneLibraryThread();

 private:
  int threads_;
};

/// Says that a library has just worked on OpenMP's threads. Those go on spinning, and would compete
/// with the pool for its cores, so the loops of the next second run on them instead.
void note_library_threads();

/// A loop of `tasks` needs so many sets of buffers, which is the fewer of its tasks and threads.
inline Index buffer_sets(Index tasks) { return std::clamp<Index>(tasks, 0, available_threads()); }

/// The set of buffers that no other thread uses while the calling one runs `task`.
inline Index buffer_set_of(Index task, Index tasks, Index sets) {
  return sets == tasks ? task : task_thread;
}

/// Calls `call(body, begin, end)` for ranges that together cover `count` tasks.
void run_ranges(Index count, Index work_each, const void* body,
                void (*call)(const void*, Index, Index));

template <class Body>
[[gnu::flatten]] void run_tasks(const void* body, Index begin, Index end) {
  const Body local = *static_cast<const Body*>(body);  // a copy cannot alias what the loops write
  for (Index task = begin; task < end; ++task) local(task);
}

}  // namespace detail::cpu

/// A function that threads can copy and call at once, such as a lambda that is not `mutable`.
template <class Body, class... Arguments>
concept ParallelBody =
    std::is_copy_constructible_v<Body> && std::invocable<const Body&, Arguments...>;

/// Calls `body(task)` for each task below `tasks`, in no fixed order, and returns when all are
/// done. `work_each` is about the number of elements that one task touches; a small loop stays on
/// the calling thread. Everything that the body calls is inlined into it, so that its loops
/// vectorise. If tasks throw, one of their exceptions is rethrown here.
///
/// A task may start another loop, but it throws if it allocates a tensor or `Scratch`. A budget's
/// rehearsal skips the loop.
template <ParallelBody<Index> Body>
void parallel_for(Index tasks, Index work_each, const Body& body) {
  detail::cpu::run_ranges(tasks, work_each, &body, &detail::cpu::run_tasks<Body>);
}

/// Calls `body(first, count)` for consecutive chunks of `total` elements, through `parallel_for`.
/// The chunks have at most 512 elements, and do not depend on the number of threads.
template <ParallelBody<Index, Index> Body>
void parallel_chunks(Index total, const Body& body) {
  using detail::cpu::chunk_size;
  parallel_for(detail::ceil_div(total, chunk_size), chunk_size, [total, body](Index chunk) {
    body(chunk * chunk_size, std::min(chunk_size, total - chunk * chunk_size));
  });
}

/// A `parallel_for` that calls `body(task, scratch)`. While a task runs, no other has its `count`
/// elements of scratch. They are aligned to 64 bytes, and uninitialised when each task starts.
template <ScratchElement T, ParallelBody<Index, std::span<T>> Body>
void parallel_for_with_scratch(Index tasks, Index work_each, Index count, const Body& body) {
  detail::refuse_inside_task("call parallel_for_with_scratch",
                             "give the outer loop enough scratch for both, and use parallel_for");
  struct alignas(64) CacheLine {};
  const auto lines = static_cast<Index>((detail::scratch_bytes(count, sizeof(T)) + 63) / 64);
  const Index sets = detail::cpu::buffer_sets(tasks);
  const Scratch<CacheLine> memory(sets * lines);
  parallel_for(tasks, work_each,
               [tasks, count, lines, sets, body, all = memory.data()](Index task) {
                 void* own = all + detail::cpu::buffer_set_of(task, tasks, sets) * lines;
                 body(task, std::span<T>(static_cast<T*>(own), static_cast<std::size_t>(count)));
               });
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/cpu/threads.ipp"
#endif
