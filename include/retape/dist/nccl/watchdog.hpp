// A thread that enforces the time-out of NCCL's collectives. A collective that fails or lacks a
// rank never ends, and the program would hang wherever it next waits for the GPU.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <iostream>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "retape/cuda/runtime.hpp"
#include "retape/dist/nccl/handle.hpp"
#include "retape/dist/process/deadline.hpp"
#include "retape/dist/process/launcher.hpp"

namespace retape::detail {

/// One collective, as the watchdog sees it.
struct NcclWork {
  dist::Seconds timeout{};
  bool safe_to_abort = false;         ///< it moves host bytes, such as a header, and no gradient
  gpu::Event ready;                   ///< in the compute stream, after the work that it needs
  gpu::Event done;                    ///< in the channel's stream
  std::atomic<bool> enqueued{false};  ///< whether `done` has been recorded
  std::string what;                   ///< under the watchdog's lock
};

class NcclWatchdog {
 public:
  NcclWatchdog(NcclHandle& handle, int rank)
      : handle_(&handle), rank_(rank), thread_([this] { monitor(); }) {}
  NcclWatchdog(const NcclWatchdog&) = delete;
  NcclWatchdog& operator=(const NcclWatchdog&) = delete;
  ~NcclWatchdog() { stop(); }

  void stop() {
    if (!thread_.joinable()) return;
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    stop_signal_.notify_one();
    thread_.join();
  }

  /// Starts to watch a collective. Calls must come in the order of the channel's stream.
  void watch(std::shared_ptr<NcclWork> work) {
    const std::scoped_lock lock(mutex_);
    in_flight_.push_back(std::move(work));
  }

  void rename(NcclWork& work, std::string_view what) {
    const std::scoped_lock lock(mutex_);
    work.what = what;
  }

  /// Call this after the host has seen a collective end. It never returns if an abort may be what
  /// ended the collective.
  void confirm() { const std::scoped_lock lock(mutex_); }

  [[noreturn]] void abort(std::string_view message) {
    const Deadline deadline(std::chrono::seconds(5), join("rank ", rank_, ": NCCL did not stop"));
    mutex_.lock();  // never unlocked, so that confirm() blocks
    std::cout.flush();
    std::fputs(join(message, '\n').c_str(), stderr);
    // An aborted kernel ends as if it had succeeded, so a program that waits for it would go on and
    // might save wrong gradients. If any collective in flight may carry gradients, only the end of
    // the process stops it. With that variable, an abort would reach the other channel too.
    if (!in_environment("NCCL_COMM_SPLIT_SHARE_RESOURCES") &&
        std::ranges::all_of(in_flight_, [](const auto& work) { return work->safe_to_abort; })) {
      handle_->abort();
    }
    std::_Exit(EXIT_FAILURE);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds period{100};

  void monitor() try {
    gpu::runtime();  // a new thread would start on GPU 0
    while (sleep_one_period()) {
      const std::shared_ptr<NcclWork> work = oldest_in_progress();
      if (const ncclResult_t state = handle_->poll(); is_nccl_error(state)) {
        abort(join("rank ", rank_, ": NCCL failed", work ? " at " + name_of(*work) : "", ": ",
                   describe_nccl(state)));
      }
      if (work && Clock::now() - *waiting_since_ > work->timeout) {
        abort(timed_out(*work) + "; another rank has stalled or died");
      }
    }
  } catch (const std::exception& error) {
    abort(join("rank ", rank_, ": ", error.what()));
  }

  /// Drops the collectives that have ended, and starts the clock of the next one. That clock stays
  /// at 0 while the collective is queued behind this rank's own computation.
  std::shared_ptr<NcclWork> oldest_in_progress() {
    std::shared_ptr<NcclWork> work = oldest();
    if (!work) return nullptr;
    // A query may block while another thread waits inside the driver, as cudaFree does.
    const Deadline deadline(work->timeout + std::chrono::seconds(1), timed_out(*work));
    while (work && work->enqueued && work->done.reached()) work = next();
    if (work && (!waiting_since_ || (work->enqueued && !work->ready.reached()))) {
      waiting_since_ = Clock::now();
    }
    return work;
  }

  std::string timed_out(const NcclWork& work) {
    return join("rank ", rank_, ": timed out after ", work.timeout.count(), " s at ",
                name_of(work));
  }

  bool sleep_one_period() {
    std::unique_lock lock(mutex_);
    return !stop_signal_.wait_for(lock, period, [this] { return stopping_; });
  }

  std::shared_ptr<NcclWork> oldest() {
    const std::scoped_lock lock(mutex_);
    return in_flight_.empty() ? nullptr : in_flight_.front();
  }

  std::shared_ptr<NcclWork> next() {
    waiting_since_.reset();
    const std::scoped_lock lock(mutex_);
    in_flight_.pop_front();
    return in_flight_.empty() ? nullptr : in_flight_.front();
  }

  std::string name_of(const NcclWork& work) {
    const std::scoped_lock lock(mutex_);
    return work.what;
  }

  NcclHandle* handle_;
  int rank_;
  std::optional<Clock::time_point> waiting_since_;
  std::mutex mutex_;  ///< never held in a call of CUDA's, which might block
  std::condition_variable stop_signal_;
  bool stopping_ = false;
  std::deque<std::shared_ptr<NcclWork>> in_flight_;
  std::thread thread_;
};

}  // namespace retape::detail
