#pragma once

#include <atomic>
#include <csignal>
#include <ctime>

namespace trainer {

namespace stop_signal_state {
inline std::atomic<std::time_t> first_at = 0;
}  // namespace stop_signal_state

inline bool stop_requested() { return stop_signal_state::first_at != 0; }

/// From now on the signals by which a user, a terminal or a scheduler ends a job only ask the run
/// to stop. mpirun passes SIGUSR1 on without the SIGKILL that follows SIGINT and SIGTERM.
inline void catch_stop_signals() {
  struct sigaction action{};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int signal) {
    const std::time_t now = std::time(nullptr);
    std::time_t first = 0;
    // One request often arrives twice, through a wrapper and through the process group.
    if (stop_signal_state::first_at.compare_exchange_strong(first, now)) return;
    if (signal != SIGINT || now - first < 2) return;
    std::signal(SIGINT, SIG_DFL);
    std::raise(SIGINT);
  };
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU}) {
    sigaction(signal, &action, nullptr);
  }
  // nohup ignores SIGHUP, and then the run goes on.
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);
}

}  // namespace trainer
