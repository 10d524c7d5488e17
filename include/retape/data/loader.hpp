// Makes batches ahead of time on other threads, and hands them out in order.
#pragma once

#include <algorithm>
#include <concepts>
#include <condition_variable>
#include <exception>
#include <functional>
#include <memory>
#include <mutex>
#include <queue>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"

namespace retape::detail {

/// Threads that start jobs in the order given. A job must not throw.
class WorkerThreads {
 public:
  explicit WorkerThreads(Index count);
  WorkerThreads(const WorkerThreads&) = delete;
  WorkerThreads& operator=(const WorkerThreads&) = delete;
  /// Waits for the jobs that have started, and drops the others.
  ~WorkerThreads() { stop(); }

  /// Queues a job, and sets `finished` once it has run. Only `wait_for` may read that flag.
  void add(std::function<void()> run, bool& finished);

  void wait_for(const bool& finished);

 private:
  struct Job {
    std::function<void()> run;
    bool* finished;
  };

  void work();

  void stop();

  std::mutex mutex_;
  std::condition_variable has_work_;
  std::condition_variable has_finished_;
  std::queue<Job> jobs_;
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

/// Returns `workers`, if it and `prefetch` are in range.
Index checked_workers(Index workers, Index prefetch);

}  // namespace retape::detail

namespace retape::data {

struct LoaderOptions {
  Index workers = 1;   ///< threads; with 0, next() makes each batch itself
  Index prefetch = 2;  ///< batches per worker that are made ahead
};

/// Gives make(first), ..., make(end - 1) in that order. Several workers call `make` at once; if its
/// result depends only on its argument, the batches do not depend on the number of workers.
/// The destructor waits only for the calls of `make` that have started.
template <std::movable Batch>
class Loader {
 public:
  Loader(Index first, Index end, std::function<Batch(Index)> make,
         const LoaderOptions& options = {})
      : next_(first),
        end_(end),
        make_(std::move(make)),
        workers_(detail::checked_workers(options.workers, options.prefetch)) {
    require(first >= 0 && first <= end, op, "batches from ", first, " up to ", end,
            " are not a range");
    require(make_ != nullptr, op, "the function that makes batches is empty");
    const Index ahead = std::min(options.workers * options.prefetch, end - first);
    for (Index k = first; k < first + ahead; ++k) request(k);
  }

  bool done() const { return next_ == end_; }

  /// Throws what `make` threw for this batch. The call after that gives the next batch.
  Batch next() {
    require(!done(), op, "next() was called after the last batch");
    if (requests_.empty()) return make_(next_++);
    const Index ahead = std::ssize(requests_);
    Request& oldest = requests_.front();
    workers_.wait_for(oldest.finished);
    const std::unique_ptr<Batch> batch = std::move(oldest.batch);
    const std::exception_ptr error = oldest.error;
    requests_.pop();
    const Index k = next_++;
    if (ahead < end_ - k) request(k + ahead);
    if (error) std::rethrow_exception(error);
    return std::move(*batch);
  }

 private:
  static constexpr std::string_view op = "Loader";

  struct Request {
    std::unique_ptr<Batch> batch;  // GCC gives false warnings for an optional of an optional
    std::exception_ptr error;
    bool finished = false;
  };

  void request(Index k) {
    Request& added = requests_.emplace();
    const auto fill = [this, k, &added] {
      try {
        added.batch = std::make_unique<Batch>(make_(k));
      } catch (...) {
        added.error = std::current_exception();
      }
    };
    workers_.add(fill, added.finished);
  }

  Index next_;
  Index end_;
  std::function<Batch(Index)> make_;
  std::queue<Request> requests_;   // from next_ on; workers' references into it stay valid
  detail::WorkerThreads workers_;  // last, so that it stops before the rest goes away
};

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/loader.ipp"
#endif
