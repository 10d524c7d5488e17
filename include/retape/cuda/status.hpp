// Turns the CUDA runtime's error codes into exceptions.
#pragma once

#include <cuda_runtime_api.h>

#include <string_view>

#include "retape/core/error.hpp"

namespace retape::cuda {

/// Throws an Error that names `call`, unless the status is success.
inline void check(cudaError_t status, std::string_view call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // or an unrelated later check would find it again
  detail::fail(call, cudaGetErrorString(status));
}

}  // namespace retape::cuda

namespace retape::detail::gpu {
using cuda::check;
}  // namespace retape::detail::gpu
