// A collective that fails or lacks a rank never ends, and the program then hangs wherever it next
// waits for the GPU. So a thread of its own keeps the time-out.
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

namespace retape::detail {

/// One collective, as the watchdog sees it.
struct NcclFlight {
  dist::Seconds timeout{};
  bool safe_to_cut = false;           ///< bytes on the host, such as a header, and so no gradient
  gpu::Event ready;                   ///< in the compute stream, after the work that it needs
  gpu::Event done;                    ///< in the side stream
  std::atomic<bool> enqueued{false};  ///< whether `done` has been recorded
  std::string what;                   ///< under the watchdog's lock
};

class NcclWatchdog {
 public:
  NcclWatchdog(NcclHandle& handle, int rank)
      : handle_(&handle), rank_(rank), thread_([this] { patrol(); }) {}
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

  /// In the order of the side stream.
  void watch(std::shared_ptr<NcclFlight> flight) {
    const std::scoped_lock lock(mutex_);
    flights_.push_back(std::move(flight));
  }

  void rename(NcclFlight& flight, std::string_view what) {
    const std::scoped_lock lock(mutex_);
    flight.what = what;
  }

  /// Comes after the host has seen a flight end. It never returns if an abort may have ended it.
  void confirm() { const std::scoped_lock lock(mutex_); }

  [[noreturn]] void abort(std::string_view message) {
    const Deadline deadline(std::chrono::seconds(5), join("rank ", rank_, ": NCCL did not stop"));
    mutex_.lock();  // for good
    std::cout.flush();
    std::fputs(join(message, '\n').c_str(), stderr);
    // Aborted kernels end as if all were well. A program that waits for one would go on, and might
    // save wrong gradients. So only the end of the process may stop those that carry any.
    if (std::ranges::all_of(flights_, [](const auto& flight) { return flight->safe_to_cut; })) {
      handle_->abort();
    }
    std::_Exit(EXIT_FAILURE);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds period{100};

  void patrol() try {
    gpu::runtime();  // a new thread would start on GPU 0
    while (rest()) {
      const std::shared_ptr<NcclFlight> flight = oldest_in_progress();
      if (const ncclResult_t state = handle_->poll(); is_nccl_error(state)) {
        abort(join("rank ", rank_, ": NCCL failed", flight ? " at " + name_of(*flight) : "", ": ",
                   describe_nccl(state)));
      }
      if (flight && Clock::now() - *waiting_since_ > flight->timeout) {
        abort(timed_out(*flight) + "; another rank has stalled or died");
      }
    }
  } catch (const std::exception& error) {
    abort(join("rank ", rank_, ": ", error.what()));
  }

  /// Drops the flights that have ended, and starts the clock of the next. That clock stays at 0
  /// while the flight is queued behind this rank's own compute.
  std::shared_ptr<NcclFlight> oldest_in_progress() {
    std::shared_ptr<NcclFlight> flight = oldest();
    if (!flight) return nullptr;
    // A query may block while another thread waits inside the driver, as cudaFree does.
    const Deadline deadline(flight->timeout + std::chrono::seconds(1), timed_out(*flight));
    while (flight && flight->enqueued && flight->done.reached()) flight = next();
    if (flight && (!waiting_since_ || (flight->enqueued && !flight->ready.reached()))) {
      waiting_since_ = Clock::now();
    }
    return flight;
  }

  std::string timed_out(const NcclFlight& flight) {
    return join("rank ", rank_, ": timed out after ", flight.timeout.count(), " s at ",
                name_of(flight));
  }

  bool rest() {
    std::unique_lock lock(mutex_);
    return !stop_signal_.wait_for(lock, period, [this] { return stopping_; });
  }

  std::shared_ptr<NcclFlight> oldest() {
    const std::scoped_lock lock(mutex_);
    return flights_.empty() ? nullptr : flights_.front();
  }

  std::shared_ptr<NcclFlight> next() {
    waiting_since_.reset();
    const std::scoped_lock lock(mutex_);
    flights_.pop_front();
    return flights_.empty() ? nullptr : flights_.front();
  }

  std::string name_of(const NcclFlight& flight) {
    const std::scoped_lock lock(mutex_);
    return flight.what;
  }

  NcclHandle* handle_;
  int rank_;
  std::optional<Clock::time_point> waiting_since_;
  std::mutex mutex_;  ///< never held in a call of CUDA's, which might block
  std::condition_variable stop_signal_;
  bool stopping_ = false;
  std::deque<std::shared_ptr<NcclFlight>> flights_;
  std::thread thread_;
};

}  // namespace retape::detail
