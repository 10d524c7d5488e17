#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <utility>

#include "retape/autograd/diagnostics/trace.hpp"

namespace retape::detail {

RETAPE_INLINE double steady_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

RETAPE_INLINE void record_event(TraceEvent event) {
  Trace& trace = *current_trace;
  event.seconds = trace.now() - event.start;
  if (trace.events_.size() < trace.max_events_) {
    trace.events_.push_back(std::move(event));
  } else {
    ++trace.dropped_events_;
  }
}

RETAPE_INLINE Traced::Traced(std::string_view name, std::string_view category, const Origin& origin)
    : range_(name, category), trace_(current_trace) {
  if (trace_ != nullptr) event_ = {std::string(name), category, origin.module(), trace_->now()};
}

RETAPE_INLINE Traced::~Traced() {
  if (trace_ != nullptr && trace_ == current_trace) record_event(std::move(event_));
}

}  // namespace retape::detail
