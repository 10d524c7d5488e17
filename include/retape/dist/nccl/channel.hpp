// One communicator of NCCL's, with the stream that its collectives run in and their watchdog.
#pragma once

#include <utility>

#include "retape/cuda/stream.hpp"
#include "retape/dist/nccl/watchdog.hpp"

namespace retape::detail {

struct NcclChannel {
  /// The other arguments are those of the handle.
  template <class... Arguments>
  explicit NcclChannel(int rank, Arguments&&... arguments)
      : handle(std::forward<Arguments>(arguments)...), watchdog(handle, rank) {}

  /// Waits for the collectives that are still queued, and destroys the communicator.
  void close() {
    gpu::check(cudaStreamSynchronize(stream), "cudaStreamSynchronize");
    watchdog.stop();
    handle.destroy();
  }

  gpu::Stream stream{gpu::Stream::Priority::high};
  NcclHandle handle;
  NcclWatchdog watchdog;
};

}  // namespace retape::detail
