// What crosses between the host and the GPU. Only what comes back makes the host wait.
#pragma once

#include <cstddef>
#include <memory>
#include <utility>

#include "retape/cuda/downloads.hpp"
#include "retape/cuda/uploads.hpp"
#include "retape/kernels/inspection.cuh"

namespace retape {

namespace cuda {
/// Waits for all work so far. Throws if some of it failed, or met an index out of range.
inline void synchronize() { detail::gpu::IndexFaults::instance().synchronize(); }
}  // namespace cuda

namespace detail::gpu {

struct Transfers {
  static CachingAllocator& allocator() { return device_allocator(); }

  static void upload(const void* host, void* device, std::size_t bytes) {
    if (!rehearsing()) Uploads::instance().send(host, device, bytes);
  }

  static std::shared_ptr<void> pin(std::size_t bytes) { return Uploads::instance().pin(bytes); }

  static void upload_pinned(std::shared_ptr<const void> pinned, void* device, std::size_t bytes) {
    if (!rehearsing()) Uploads::instance().send_pinned(std::move(pinned), device, bytes);
  }

  static Download download_later(const void* device, std::size_t bytes) {
    if (rehearsing()) return [](void* /*host*/) {};
    return start_download(device, bytes);
  }

  static void download(const void* device, void* host, std::size_t bytes) {
    if (rehearsing()) return;
    copy_async(host, device, bytes, cudaMemcpyDeviceToHost, cuda::stream());
    cuda::synchronize();
  }

  static Download share_checks(int rank, int ranks, const GatherOnDevice& gather) {
    IndexFaults::instance().share(rank, ranks, gather);
    return start_download(nullptr, 0);
  }

  template <class T>
  static bool has_nan(const T* x, Index count) {
    return 0 != result_of<unsigned>([&](unsigned* found) {
             launch_each("has_nan", count, kernels::FindNan<T>{x, found});
           });
  }

 private:
  /// Lets `compute` work on a number that starts at zero, and returns that number.
  template <class Number, class Compute>
  static Number result_of(const Compute& compute) {
    const Scratch<Number> on_device(1);
    clear(on_device.data(), sizeof(Number));
    compute(on_device.data());
    Number result{};
    download(on_device.data(), &result, sizeof result);
    return result;
  }
};

}  // namespace detail::gpu
}  // namespace retape
