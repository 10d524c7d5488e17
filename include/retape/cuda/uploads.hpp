// Copies to the GPU that the host does not wait for. The bytes go through pinned blocks, each of
// which is used again once the GPU is done with it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include "retape/cuda/block_pool.hpp"

namespace retape::detail::gpu {

class Uploads {
 public:
  static Uploads& instance() {
    runtime();  // selects the device in this thread
    static auto* const uploads = new Uploads;
    return *uploads;
  }

  /// Any thread may fill a block, and holds up no other thread's upload meanwhile.
  std::shared_ptr<void> pin(std::size_t bytes) {
    {
      const std::scoped_lock lock(mutex_);
      release_finished();
    }
    return pinned_.take(bytes);
  }

  /// `host` may change as soon as this returns.
  void send(const void* host, void* device, std::size_t bytes) {
    for (std::size_t done = 0; done < bytes; done += largest_piece) {
      const std::size_t count = std::min(largest_piece, bytes - done);
      const std::shared_ptr<void> piece = pin(count);
      std::memcpy(piece.get(), static_cast<const char*>(host) + done, count);
      send_pinned(piece, static_cast<char*>(device) + done, count);
    }
  }

  /// Keeps the block, which nothing may write again, until the GPU has read it.
  void send_pinned(std::shared_ptr<const void> pinned, void* device, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    release_finished();
    while (bytes > largest_direct && bytes_under_way_ >= most_under_way) {
      under_way_.front().finished.synchronize();
      release_finished();
    }
    Upload& upload = under_way_.emplace_back();
    upload.pinned = std::move(pinned);
    bytes_under_way_ += upload.bytes = bytes;
    if (bytes > largest_direct) upload.landing = try_landing(bytes);
    const void* const host = upload.pinned.get();
    if (upload.landing == nullptr) {
      copy_async(device, host, bytes, cudaMemcpyHostToDevice, cuda::stream());
    } else {
      // Kernels that are still queued may be using the block behind `device`. So the slow part, in
      // a stream of its own beside them, ends in memory that nothing else uses.
      copy_async(upload.landing.get(), host, bytes, cudaMemcpyHostToDevice, copies_);
      landed_.record(copies_);
      landed_.block(cuda::stream());
      copy_async(device, upload.landing.get(), bytes, cudaMemcpyDeviceToDevice, cuda::stream());
    }
    upload.finished.record(cuda::stream());
  }

 private:
  static constexpr std::size_t largest_direct = std::size_t{1} << 16U;
  static constexpr std::size_t largest_piece = std::size_t{1} << 24U;
  /// With this much under way, the host is far ahead, and waits before a large upload.
  static constexpr std::size_t most_under_way = std::size_t{1} << 29U;

  struct Upload {
    std::shared_ptr<const void> pinned;
    std::shared_ptr<void> landing;
    std::size_t bytes = 0;
    Event finished;
  };

  void release_finished() {
    for (; !under_way_.empty() && under_way_.front().finished.reached(); under_way_.pop_front()) {
      bytes_under_way_ -= under_way_.front().bytes;
    }
  }

  /// Without a landing block, a copy only loses its overlap.
  std::shared_ptr<void> try_landing(std::size_t bytes) {
    try {
      return landings_.take(bytes);
    } catch (const Error&) {
      return nullptr;
    }
  }

  BlockPool& pinned_ = BlockPool::make_pinned();
  BlockPool& landings_ = BlockPool::make_on_device();
  std::mutex mutex_;
  std::list<Upload> under_way_;
  std::size_t bytes_under_way_ = 0;
  Stream copies_;
  Event landed_;
};

}  // namespace retape::detail::gpu
