// Streams, as the rest of the emulator uses them. The caller holds the lock, once.
#pragma once

#include <emulator.hpp>

#include <utility>

#include "entry.hpp"

namespace emulator::detail {

/// Refuses the default stream and destroyed ones.
void require_stream(cudaStream_t stream);
/// Kernels, unlike copies, need a stream of the current device.
void require_stream_of_current_device(cudaStream_t stream);

void push_work(cudaStream_t stream, Work work);

/// Pushes work that finishes at its first call.
template <class Action>
void push(cudaStream_t stream, Action action) {
  push_work(stream, [action = std::move(action)] {
    action();
    return true;
  });
}

/// Pushes an action that touches device memory, unless the run is dry.
template <class Action>
void push_unless_dry(cudaStream_t stream, Action action) {
  if (!dry()) push(stream, std::move(action));
}

/// These release the lock while work is unfinished.
void drain(cudaStream_t stream);
void drain_current_device();

}  // namespace emulator::detail
