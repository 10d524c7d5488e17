// Streams and events that run their work as late as the API allows, or on request as early.
#include "streams.hpp"

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>
#include <memory>
#include <thread>

#include "entry.hpp"
#include "memory.hpp"

using namespace emulator::detail;

namespace {

using Clock = std::chrono::steady_clock;

/// Queries answered "not ready" before one runs the work that it asks about.
constexpr int idle_polls = 3;
constexpr std::chrono::microseconds retry_pause{50};
constexpr std::chrono::milliseconds longest_laziness{20};

/// The point at which a stream has finished its first `count` items.
struct Position {
  std::shared_ptr<CUstream_st> stream;
  std::uint64_t count = 0;

  bool reached() const;
};

struct Item {
  emulator::Work work;
  Position awaited;
};

}  // namespace

struct CUstream_st : std::enable_shared_from_this<CUstream_st> {
  int device = current_device;
  bool eager = false;
  bool destroyed = false;
  int polls = 0;
  std::uint64_t finished = 0;
  std::deque<Item> queue;

  Position end() { return {shared_from_this(), finished + queue.size()}; }
};

struct CUevent_st {
  int device = current_device;
  bool timed = true;
  int polls = 0;
  Position position;
  std::shared_ptr<Clock::time_point> time;
};

namespace {

bool Position::reached() const { return stream == nullptr || stream->finished >= count; }

struct Registry {
  /// Destroyed streams stay until their work is done.
  std::vector<std::shared_ptr<CUstream_st>> streams;
  std::map<cudaEvent_t, std::unique_ptr<CUevent_st>> events;
  bool all_eager = false;
};

Registry& registry() { return immortal<Registry>(); }

CUstream_st& live(cudaStream_t handle) {
  require(handle != nullptr && handle != cudaStreamLegacy && handle != cudaStreamPerThread,
          "the default stream is not allowed", cudaErrorInvalidResourceHandle);
  for (const auto& stream : registry().streams) {
    if (stream.get() == handle && !stream->destroyed) return *stream;
  }
  throw Refusal{cudaErrorInvalidResourceHandle, "no such stream"};
}

CUevent_st& live(cudaEvent_t handle) {
  require(registry().events.contains(handle), "no such event", cudaErrorInvalidResourceHandle);
  return *handle;
}

/// Runs the stream's first item if it can, and returns whether that finished.
bool step(CUstream_st& stream) {
  if (stream.queue.empty()) return false;
  const Item& item = stream.queue.front();
  if (!item.awaited.reached()) return false;
  if (item.work) {
    set_device_memory_accessible(true);
    if (!item.work()) return false;
  }
  stream.queue.pop_front();
  ++stream.finished;
  return true;
}

void step_eager_streams() {
  for (bool moved = true; moved;) {
    moved = false;
    for (const auto& stream : registry().streams) {
      while (stream->eager && step(*stream)) moved = true;
    }
  }
}

bool step_to(const Position& target) {
  while (!target.reached()) {
    // A copy, because an eager stream may pop the item meanwhile.
    const Position awaited = target.stream->queue.front().awaited;
    if (!(awaited.reached() ? step(*target.stream) : step_to(awaited))) return false;
    step_eager_streams();
  }
  return true;
}

/// Runs the eager streams and what the target needs, as far as they go without blocking.
bool advance(const Position& target = {}) {
  step_eager_streams();
  const bool reached = step_to(target);
  set_device_memory_accessible(false);
  return reached;
}

void block_until(std::vector<Position> targets) {
  const Clock::time_point start = Clock::now();
  while (true) {
    std::erase_if(targets, advance);
    if (targets.empty()) return;
    // Another rank may be waiting for a collective in one of the other streams.
    if (Clock::now() - start > longest_laziness) {
      for (const auto& stream : registry().streams) advance(stream->end());
    }
    mutex().unlock();
    std::this_thread::sleep_for(retry_pause);
    mutex().lock();
  }
}

cudaError_t poll(const Position& target, int& polls) {
  if (!target.reached() && (++polls <= idle_polls || !advance(target))) return cudaErrorNotReady;
  polls = 0;
  return cudaSuccess;
}

void push_item(CUstream_st& stream, Item item) {
  stream.queue.push_back(std::move(item));
  advance();
}

cudaError_t create_stream(cudaStream_t* handle, unsigned flags) {
  require((flags & ~unsigned{cudaStreamNonBlocking}) == 0, "unknown flags");
  auto& streams = registry().streams;
  std::erase_if(streams, [](const auto& old) { return old->destroyed && old->queue.empty(); });
  *handle = streams.emplace_back(std::make_shared<CUstream_st>()).get();
  (*handle)->eager = registry().all_eager;
  return cudaSuccess;
}

}  // namespace

namespace emulator {

void detail::require_stream(cudaStream_t stream) { live(stream); }

void detail::require_stream_of_current_device(cudaStream_t stream) {
  require(live(stream).device == current_device, "the stream is not on the current device",
          cudaErrorInvalidResourceHandle);
}

void detail::push_work(cudaStream_t stream, Work work) {
  push_item(live(stream), {std::move(work), {}});
}

void detail::drain(cudaStream_t stream) {
  ++tally().drains;
  block_until({live(stream).end()});
}

void detail::drain_current_device() {
  ++tally().drains;
  std::vector<Position> ends;
  for (const auto& stream : registry().streams) {
    if (stream->device == current_device) ends.push_back(stream->end());
  }
  block_until(std::move(ends));
}

cudaError_t enqueue(cudaStream_t stream, Work work) {
  return runtime_call(__func__, [&] {
    push_work(stream, std::move(work));
    return cudaSuccess;
  });
}

cudaError_t enqueue_library_call(cudaStream_t stream, bool new_plan, std::function<void()> work) {
  return runtime_call(__func__, [&] {
    ++tally().library_calls;
    tally().library_plans += new_plan;
    push_unless_dry(stream, std::move(work));
    return cudaSuccess;
  });
}

void set_eager(cudaStream_t stream, bool eager) {
  const std::scoped_lock lock(mutex());
  live(stream).eager = eager;
  advance();
}

void set_all_eager(bool eager) {
  const std::scoped_lock lock(mutex());
  registry().all_eager = eager;
  for (const auto& stream : registry().streams) stream->eager = eager;
  advance();
}

std::vector<cudaStream_t> streams() {
  const std::scoped_lock lock(mutex());
  std::vector<cudaStream_t> handles;
  for (const auto& stream : registry().streams) {
    if (!stream->destroyed) handles.push_back(stream.get());
  }
  return handles;
}

}  // namespace emulator

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return runtime_call(__func__, [&] { return create_stream(stream, flags); });
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return runtime_call(__func__, [&] { return create_stream(stream, flags); });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    live(stream).destroyed = true;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    ++tally().host_synchronisations;
    drain(stream);
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceSynchronize() {
  return runtime_call(__func__, [] {
    ++tally().host_synchronisations;
    drain_current_device();
    return cudaSuccess;
  });
}

cudaError_t cudaStreamQuery(cudaStream_t handle) {
  return runtime_call(__func__, [&] {
    CUstream_st& stream = live(handle);
    return poll(stream.end(), stream.polls);
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return runtime_call(__func__, [&] {
    require(flags == cudaEventWaitDefault, "flags are for stream capture");
    push_item(live(stream), {nullptr, live(event).position});
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* handle, unsigned flags) {
  return runtime_call(__func__, [&] {
    require((flags & ~unsigned{cudaEventBlockingSync | cudaEventDisableTiming}) == 0,
            "unknown flags");
    auto event = std::make_unique<CUevent_st>();
    event->timed = (flags & cudaEventDisableTiming) == 0;
    *handle = event.get();
    registry().events[*handle] = std::move(event);
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtime_call(__func__, [&] {
    registry().events.erase(&live(event));
    return cudaSuccess;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t handle, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    CUevent_st& event = live(handle);
    require(event.device == live(stream).device,
            "the event and the stream are on different devices", cudaErrorInvalidResourceHandle);
    event.polls = 0;
    event.time = std::make_shared<Clock::time_point>();
    push(stream, [time = event.time] { *time = Clock::now(); });
    event.position = stream->end();
    return cudaSuccess;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t handle) {
  return runtime_call(__func__, [&] {
    CUevent_st& event = live(handle);
    return poll(event.position, event.polls);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtime_call(__func__, [&] {
    ++tally().host_synchronisations;
    block_until({live(event).position});
    return cudaSuccess;
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return runtime_call(__func__, [&] {
    for (cudaEvent_t event : {start, end}) {
      require(live(event).timed && event->time != nullptr,
              "an event has no timing or was never recorded", cudaErrorInvalidResourceHandle);
    }
    if (!start->position.reached() || !end->position.reached()) return cudaErrorNotReady;
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
  });
}
