// Records when a thread computes, recomputes and communicates. io/chrome_trace.hpp writes the
// events to a file.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "retape/autograd/grad_mode.hpp"
#include "retape/autograd/tape/origin.hpp"
#include "retape/core/profiler.hpp"

namespace retape {

/// One stretch of work in a `Trace`.
struct TraceEvent {
  std::string name;
  /// "forward", "backward", "recompute", "communication", "schedule", "optimizer" or "user".
  std::string_view category;
  std::string module;       ///< empty if unknown
  double start = 0;         ///< in seconds since the trace began
  double seconds = 0;       ///< on the host's clock
  bool concurrent = false;  ///< it ran beside the thread's other work, as a bucket's reduction does
};

struct TraceOptions {
  /// Later events are counted, but not kept.
  std::size_t max_events = 1'000'000;
};

class Trace;

namespace detail {
inline thread_local Trace* current_trace = nullptr;

/// Reads the steady clock. Its header is slow to parse, so only the .ipp file includes it.
double steady_seconds();

/// Adds an event that ends now to the current trace.
void record_event(TraceEvent event);
}  // namespace detail

/// While in scope, records when the calling thread computes, recomputes and communicates.
class [[nodiscard]] Trace {
 public:
  explicit Trace(TraceOptions options = {}) : max_events_(options.max_events) {}

  /// The events in the order in which they ended.
  const std::vector<TraceEvent>& events() const { return events_; }
  std::size_t dropped_events() const { return dropped_events_; }

  /// Seconds since the trace began.
  double now() const { return detail::steady_seconds() - start_; }

 private:
  friend void detail::record_event(TraceEvent event);

  std::size_t max_events_;
  std::size_t dropped_events_ = 0;
  std::vector<TraceEvent> events_;
  double start_ = detail::steady_seconds();
  detail::ScopedValue<Trace*> active_{detail::current_trace, this};
};

namespace detail {

/// Records its own lifetime as an event of the current trace, if there is one.
class [[nodiscard]] Traced {
 public:
  Traced(std::string_view name, std::string_view category, const Origin& origin = {});
  Traced(const Traced&) = delete;
  Traced& operator=(const Traced&) = delete;
  ~Traced();

 private:
  ProfilerRange range_;
  Trace* trace_;
  TraceEvent event_;
};

/// Does the same for an op, and hides the ops that this one calls.
class [[nodiscard]] TracedOp : Traced {
 public:
  using Traced::Traced;

 private:
  ScopedValue<Trace*> paused_{current_trace, nullptr};
};

}  // namespace detail

/// Shows a stretch of your own code in the current Trace, if there is one.
class [[nodiscard]] TraceSpan {
 public:
  explicit TraceSpan(std::string_view name) : traced_(name, "user") {}

 private:
  detail::Traced traced_;
};

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/autograd/diagnostics/trace.ipp"
#endif
