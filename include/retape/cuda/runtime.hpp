// The process's GPU. All kernels, of all threads, go into one stream, so memory that the host has
// freed may be given out again at once: whatever uses it next comes later in that stream.
#pragma once

#include <cuda_runtime_api.h>

#include <atomic>
#include <string>

#include "retape/cuda/nvtx.hpp"
#include "retape/cuda/stream.hpp"

namespace retape {

namespace detail::gpu {

inline std::atomic<int> chosen_device{0};
inline std::atomic<bool> device_was_chosen{false};
inline std::atomic<bool> device_in_use{false};
inline std::atomic<bool> tf32_allowed{false};
inline std::atomic<bool> deterministic{false};

/// Makes the device current in the calling thread.
inline void select_device(int device) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status != cudaSuccess) {
    cudaGetLastError();
    fail("cuda", "no GPU is available: ", cudaGetErrorString(status));
  }
  require(device >= 0 && device < count, "cuda", "there is no GPU ", device, "; this process sees ",
          count);
  check(cudaSetDevice(device), "cudaSetDevice");
}

struct Runtime {
  int device;
  cudaDeviceProp properties{};
  Stream stream;

  explicit Runtime(int index) : device(index) {
    check(cudaGetDeviceProperties(&properties, device), "cudaGetDeviceProperties");
    device_in_use = true;
    profiler = &nvtx;
  }
};

/// Starts the GPU at the first call. The result is never destroyed, since static tensors may
/// outlive any other object.
inline const Runtime& runtime() {
  thread_local const Runtime* const current = [] {
    select_device(chosen_device);
    static const auto* const shared = new Runtime(chosen_device);
    return shared;
  }();
  return *current;
}

}  // namespace detail::gpu

namespace cuda {

/// The number of GPUs that this process sees, which is 0 without a driver.
inline int device_count() {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) return count;
  cudaGetLastError();
  return 0;
}

/// Whether there is a driver and a GPU. It never throws.
inline bool is_available() { return device_count() > 0; }

/// The number of this process's GPU.
inline int current_device() { return detail::gpu::chosen_device; }

/// A process has one GPU, by default number 0. Choose another before the first tensor is made.
inline void set_device(int device) {
  require(!detail::gpu::device_in_use || device == current_device(), "set_device",
          "this process already works on GPU ", current_device(), ", and has only one");
  detail::gpu::select_device(device);
  detail::gpu::chosen_device = device;
  detail::gpu::device_was_chosen = true;
}

/// The model of this process's GPU, as the driver names it.
inline std::string device_name() { return detail::gpu::runtime().properties.name; }

/// The stream of all of retape's kernels, in which an op's own must run too.
inline cudaStream_t stream() { return detail::gpu::runtime().stream; }

/// Lets products of float tensors round their inputs to 11 significant bits, for the tensor cores.
inline void set_allow_tf32(bool allowed) { detail::gpu::tf32_allowed = allowed; }
inline bool allow_tf32() { return detail::gpu::tf32_allowed; }

/// Makes every op give the same bits in every run and every replay, at some cost in speed.
inline void set_deterministic(bool enabled) { detail::gpu::deterministic = enabled; }
inline bool is_deterministic() { return detail::gpu::deterministic; }

}  // namespace cuda
}  // namespace retape
