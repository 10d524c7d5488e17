// What every emulated API call shares: the lock, injected failures, refusals and counters.
#pragma once

#include <emulator.hpp>

#include <mutex>
#include <string_view>

namespace emulator::detail {

/// The one T, never destroyed, because static destructors call the runtime too.
template <class T>
T& immortal() {
  static T& instance = *new T();
  return instance;
}

/// Guards all of the emulator's state. Recursive, so that work can ask about memory.
inline std::recursive_mutex& mutex() { return immortal<std::recursive_mutex>(); }

inline Counters& tally() { return immortal<Counters>(); }

/// The number in an environment variable, or `unset`.
int setting(const char* name, int unset);

inline bool& dry() {
  static bool value = setting("RETAPE_EMULATOR_DRY", 0) != 0;
  return value;
}

struct Refusal {
  int status;
  const char* reason;
};

inline void require(bool condition, const char* reason, int status = cudaErrorInvalidValue) {
  if (!condition) throw Refusal{status, reason};
}

/// For a fault found while work runs, when there is no call left to refuse.
[[noreturn, gnu::format(printf, 1, 2)]] void fail(const char* format, ...);

void report(std::string_view function, const Refusal& refusal);

/// Runs the body of an API call, which returns its status or throws a Refusal.
template <class Body>
auto api_call(std::string_view function, Body body) {
  using Status = decltype(body());
  const std::scoped_lock lock(mutex());
  if (const int failure = take_failure(function)) return static_cast<Status>(failure);
  try {
    return body();
  } catch (const Refusal& refusal) {
    report(function, refusal);
    return static_cast<Status>(refusal.status);
  }
}

inline thread_local int current_device = 0;
inline thread_local cudaError_t last_error = cudaSuccess;

template <class Body>
cudaError_t runtime_call(std::string_view function, Body body) {
  const cudaError_t status = api_call(function, body);
  if (status != cudaSuccess && status != cudaErrorNotReady) last_error = status;
  return status;
}

}  // namespace emulator::detail
