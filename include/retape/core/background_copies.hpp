// A thread that copies between memory and files while the ops go on.
#pragma once

#include <chrono>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>

#include "retape/core/tier.hpp"

namespace retape::detail {

/// The copies run one at a time, in the order in which they were started.
class BackgroundCopies {
 public:
  BackgroundCopies() = default;
  BackgroundCopies(const BackgroundCopies&) = delete;
  BackgroundCopies& operator=(const BackgroundCopies&) = delete;

  ~BackgroundCopies() {
    push({});
    thread_.join();
  }

  std::unique_ptr<Transfer> start(std::function<void()> copy) {
    std::packaged_task<void()> task(std::move(copy));
    auto transfer = std::make_unique<Started>();
    transfer->result = task.get_future();
    push(std::move(task));
    return transfer;
  }

 private:
  struct Started final : Transfer {
    void wait() override { result.get(); }
    bool has_ended() const override {
      return result.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
    }

    std::future<void> result;
  };

  void push(std::packaged_task<void()> task) {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    pushed_.notify_one();
  }

  /// A task without a function ends the thread.
  void work() {
    sigset_t all;  // SIGXFSZ would end the process, where a failed write can be reported
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr);
    for (;;) {
      std::unique_lock lock(mutex_);
      pushed_.wait(lock, [this] { return !tasks_.empty(); });
      std::packaged_task<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      if (!task.valid()) return;
      task();
    }
  }

  std::mutex mutex_;
  std::condition_variable pushed_;
  std::deque<std::packaged_task<void()>> tasks_;
  std::thread thread_{[this] { work(); }};
};

}  // namespace retape::detail
