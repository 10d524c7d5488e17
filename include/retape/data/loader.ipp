#pragma once

#include <pthread.h>

#include <csignal>
#include <functional>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>

#include "retape/data/loader.hpp"

namespace retape::detail {

/// Threads started in this scope inherit its mask, so they never take a signal that was sent to the
/// process. Those that a thread's own fault raises stay open, for crash handlers.
class AsyncSignalsBlocked {
 public:
  AsyncSignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP}) {
      sigdelset(&blocked, fault);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, &previous_);
  }
  AsyncSignalsBlocked(const AsyncSignalsBlocked&) = delete;
  AsyncSignalsBlocked& operator=(const AsyncSignalsBlocked&) = delete;
  ~AsyncSignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

 private:
  sigset_t previous_{};
};

RETAPE_INLINE WorkerThreads::WorkerThreads(Index count) {
  const AsyncSignalsBlocked blocked;
  try {
    while (std::ssize(threads_) < count) threads_.emplace_back([this] { work(); });
  } catch (...) {
    stop();
    throw;
  }
}

RETAPE_INLINE void WorkerThreads::add(std::function<void()> run, bool& finished) {
  const std::lock_guard lock(mutex_);
  jobs_.push({std::move(run), &finished});
  has_work_.notify_one();
}

RETAPE_INLINE void WorkerThreads::wait_for(const bool& finished) {
  std::unique_lock lock(mutex_);
  has_finished_.wait(lock, [&] { return finished; });
}

RETAPE_INLINE void WorkerThreads::work() {
  std::unique_lock lock(mutex_);
  while (true) {
    has_work_.wait(lock, [&] { return stopping_ || !jobs_.empty(); });
    if (stopping_) return;
    const Job job = std::move(jobs_.front());
    jobs_.pop();
    lock.unlock();
    job.run();
    lock.lock();
    *job.finished = true;
    has_finished_.notify_all();
  }
}

RETAPE_INLINE void WorkerThreads::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  has_work_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

RETAPE_INLINE Index checked_workers(Index workers, Index prefetch) {
  constexpr std::string_view op = "Loader";
  constexpr Index limit = 1024;
  require(workers >= 0 && workers <= limit, op, "workers must be from 0 to ", limit, ", but it is ",
          workers);
  require(prefetch >= 1 && prefetch <= limit, op, "prefetch must be from 1 to ", limit,
          ", but it is ", prefetch);
  return workers;
}

}  // namespace retape::detail
