// A copy from a device to the host that has been started, and that the host reads when it likes.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

namespace retape::detail {

/// Waits for the copy, but for no later work, and writes its bytes to `host`. It throws if the work
/// before the copy met a bad index, even if that error has been thrown already.
using Download = std::function<void(void* host)>;

/// The download of bytes that are on the host already.
inline Download finished_download(const void* data, std::size_t count) {
  return [bytes = std::string(static_cast<const char*>(data), count)](void* host) {
    bytes.copy(static_cast<char*>(host), bytes.size());
  };
}

/// Starts an all-gather on the device, of so many bytes from each rank, and orders the device's
/// later work after it.
using GatherOnDevice = std::function<void(void* all, std::size_t bytes_each)>;

}  // namespace retape::detail
