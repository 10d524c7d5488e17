// Turns the signals by which a user, a terminal or a scheduler ends a job into a request to save
// and stop.
#pragma once

#include <array>
#include <atomic>
#include <csignal>
#include <cstddef>
#include <ctime>

namespace retape::detail::training {

class StopSignals {
 public:
  /// The program's own handlers come back when the run ends. But one request often arrives twice,
  /// through a wrapper and through the process group. So after a request, a program that
  /// `ends_with_run` keeps these handlers, and the second signal does not change its exit status.
  explicit StopSignals(bool ends_with_run) : ends_with_run_(ends_with_run) {
    struct sigaction action{};
    action.sa_flags = SA_RESTART;
    action.sa_handler = &note;
    for (std::size_t k = 0; k < signals.size(); ++k) {
      sigaction(signals[k], nullptr, &previous_[k]);
      // nohup ignores SIGHUP, and then the run goes on.
      if (signals[k] == SIGHUP && previous_[k].sa_handler == SIG_IGN) continue;
      sigaction(signals[k], &action, nullptr);
    }
  }
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals() {
    if (ends_with_run_ && received()) return;
    for (std::size_t k = 0; k < signals.size(); ++k) sigaction(signals[k], &previous_[k], nullptr);
    first_at = 0;
  }

  bool received() const { return first_at != 0; }

 private:
  /// mpirun passes SIGUSR1 on without the SIGKILL that follows SIGINT and SIGTERM.
  static constexpr std::array signals{SIGINT, SIGTERM, SIGHUP, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};

  static inline std::atomic<std::time_t> first_at = 0;

  /// A second SIGINT, two seconds or more after the first request, ends the process at once.
  static void note(int signal) {
    const std::time_t now = std::time(nullptr);
    std::time_t first = 0;
    if (first_at.compare_exchange_strong(first, now)) return;
    if (signal != SIGINT || now - first < 2) return;
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  }

  bool ends_with_run_;
  std::array<struct sigaction, signals.size()> previous_{};
};

}  // namespace retape::detail::training
