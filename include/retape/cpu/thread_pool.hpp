// The threads that help one calling thread with its parallel loops. OpenMP cannot serve here: its
// regions end in a barrier, so each loop would wait for a thread that has lost its core to another
// process. This pool waits only for the helpers that have joined the loop.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <thread>

namespace retape::detail::cpu {

class ThreadPool {
 public:
  /// The calling thread is thread 0, and the helpers count from 1.
  using Work = void (*)(void* context, int thread) noexcept;

  /// Each helper calls `prepare(thread)` once, when it starts.
  ThreadPool(int threads, const std::function<void(int)>& prepare) : threads_(threads) {
    try {
      for (int thread = 1; thread < threads; ++thread) {
        // The helpers are not joined, since a forked child has this object without its threads.
        std::thread([shared = shared_, prepare, thread] {
          prepare(thread);
          help(*shared, thread);
        }).detach();
      }
    } catch (...) {
      dismiss();
      throw;
    }
  }

  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool() { dismiss(); }

  int threads() const { return threads_; }

  /// Calls `work` on this thread, and on each helper that arrives before that call has returned. So
  /// any one call must be able to do all that the others leave.
  void run(Work work, void* context) {
    Shared& shared = *shared_;
    shared.work = work;
    shared.context = context;
    shared.inside += open;
    ++shared.loops;
    shared.loops.notify_all();
    work(context, 0);
    shared.inside -= open;

    // A helper that is this late has lost its core, and gets this one once the caller sleeps.
    if (spin(caller_patience, &relax, [&] { return shared.inside == 0; })) return;
    for (int inside = 0; (inside = shared.inside) != 0;) shared.inside.wait(inside);
  }

 private:
  static constexpr int open = 1 << 30;
  static constexpr std::chrono::microseconds caller_patience{100};
  static constexpr std::chrono::microseconds helper_patience{2000};

  struct Shared {
    alignas(64) std::atomic<unsigned> loops{0};
    std::atomic<bool> dismissed{false};
    alignas(64) std::atomic<int> inside{0};  ///< the helpers in the loop, plus `open` if it is so
    Work work = nullptr;
    void* context = nullptr;
  };

  static void relax() {
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    // Most cores ignore the hint `yield`, whereas this instruction takes some tens of cycles.
    asm volatile("isb");
#endif
  }

  /// Returns whether `done` came true in time.
  template <class Done>
  static bool spin(std::chrono::microseconds patience, void (*idle)(), const Done& done) {
    if (done()) return true;
    const auto deadline = std::chrono::steady_clock::now() + patience;
    do {
      for (int k = 0; k < 32; ++k) {
        relax();
        if (done()) return true;
      }
      idle();
    } while (std::chrono::steady_clock::now() < deadline);
    return false;
  }

  static void help(Shared& shared, int thread) {
    for (unsigned seen = 0;;) {
      // By yielding here, a helper that shares its core gives it up while it holds no task.
      if (!spin(helper_patience, &std::this_thread::yield, [&] { return shared.loops != seen; })) {
        shared.loops.wait(seen);
      }
      seen = shared.loops;
      if (shared.dismissed) return;
      if (shared.inside++ >= open) shared.work(shared.context, thread);
      if (--shared.inside == 0) shared.inside.notify_one();
    }
  }

  void dismiss() {
    shared_->dismissed = true;
    ++shared_->loops;
    shared_->loops.notify_all();
  }

  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
  int threads_;
};

}  // namespace retape::detail::cpu
