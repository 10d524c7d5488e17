// The runtime's device queries and error reporting.
#include <cstring>
#include <utility>

#include "entry.hpp"
#include "limits.hpp"
#include "memory.hpp"

using namespace emulator::detail;

namespace {

void require_device(int device) {
  require(device >= 0 && device < limits::devices, "no such device", cudaErrorInvalidDevice);
}

int multiprocessors() { return setting("RETAPE_EMULATOR_SMS", limits::multiprocessors); }

int attribute_value(cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return limits::capability_major;
    case cudaDevAttrComputeCapabilityMinor:
      return 0;
    case cudaDevAttrMultiProcessorCount:
      return multiprocessors();
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      return limits::threads_per_multiprocessor;
    case cudaDevAttrMaxBlocksPerMultiprocessor:
      return limits::blocks_per_multiprocessor;
    case cudaDevAttrWarpSize:
      return limits::warp_lanes;
    case cudaDevAttrMaxThreadsPerBlock:
      return limits::block_threads;
    case cudaDevAttrMaxSharedMemoryPerBlock:
      return limits::shared_bytes;
    case cudaDevAttrMaxGridDimX:
      return limits::grid_x;
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ:
      return limits::grid_y_and_z;
    case cudaDevAttrMemoryPoolsSupported:
      return 1;
    default:
      throw Refusal{cudaErrorInvalidValue, "the attribute is not emulated"};
  }
}

struct ErrorText {
  cudaError_t error;
  const char* name;
  const char* description;
};

ErrorText text_of(cudaError_t error) {
  static constexpr ErrorText texts[] = {
      {cudaSuccess, "cudaSuccess", "no error"},
      {cudaErrorInvalidValue, "cudaErrorInvalidValue", "invalid argument"},
      {cudaErrorMemoryAllocation, "cudaErrorMemoryAllocation", "out of memory"},
      {cudaErrorCudartUnloading, "cudaErrorCudartUnloading", "driver shutting down"},
      {cudaErrorInvalidConfiguration, "cudaErrorInvalidConfiguration",
       "invalid configuration argument"},
      {cudaErrorInvalidMemcpyDirection, "cudaErrorInvalidMemcpyDirection",
       "invalid copy direction for memcpy"},
      {cudaErrorInsufficientDriver, "cudaErrorInsufficientDriver",
       "CUDA driver version is insufficient for CUDA runtime version"},
      {cudaErrorNoDevice, "cudaErrorNoDevice", "no CUDA-capable device is detected"},
      {cudaErrorInvalidDevice, "cudaErrorInvalidDevice", "invalid device ordinal"},
      {cudaErrorInvalidResourceHandle, "cudaErrorInvalidResourceHandle", "invalid resource handle"},
      {cudaErrorNotReady, "cudaErrorNotReady", "device not ready"},
      {cudaErrorIllegalAddress, "cudaErrorIllegalAddress",
       "an illegal memory access was encountered"},
      {cudaErrorLaunchOutOfResources, "cudaErrorLaunchOutOfResources",
       "too many resources requested for launch"},
      {cudaErrorLaunchFailure, "cudaErrorLaunchFailure", "unspecified launch failure"},
      {cudaErrorNotSupported, "cudaErrorNotSupported", "operation not supported"},
      {cudaErrorUnknown, "cudaErrorUnknown", "unknown error"}};
  for (const ErrorText& text : texts) {
    if (text.error == error) return text;
  }
  return {error, "unrecognized error code", "unrecognized error code"};
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call(__func__, [&] {
    *count = limits::devices;
    return cudaSuccess;
  });
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call(__func__, [&] {
    require_device(device);
    current_device = device;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call(__func__, [&] {
    *device = current_device;
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return runtime_call(__func__, [&] {
    require_device(device);
    *value = attribute_value(attribute);
    return cudaSuccess;
  });
}

/// As for a kernel of 96 registers, which leave room for 640 threads.
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* /*kernel*/,
                                                          int threads, size_t /*shared_bytes*/) {
  return runtime_call(__func__, [&] {
    *blocks = 640 / threads;
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return runtime_call(__func__, [&] {
    require_device(device);
    cudaDeviceProp& p = *properties = {};
    std::strcpy(p.name, "emulated GPU");
    p.uuid.bytes[0] = static_cast<char>(p.pciBusID = device + 1);
    p.totalGlobalMem = device_capacity();
    p.major = limits::capability_major;
    p.multiProcessorCount = multiprocessors();
    p.maxThreadsPerMultiProcessor = limits::threads_per_multiprocessor;
    p.maxBlocksPerMultiProcessor = limits::blocks_per_multiprocessor;
    p.warpSize = limits::warp_lanes;
    p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = limits::block_threads;
    p.maxThreadsDim[2] = limits::block_z;
    p.maxGridSize[0] = limits::grid_x;
    p.maxGridSize[1] = p.maxGridSize[2] = limits::grid_y_and_z;
    p.sharedMemPerBlock = limits::shared_bytes;
    p.unifiedAddressing = p.memoryPoolsSupported = p.streamPrioritiesSupported = 1;
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return runtime_call(__func__, [&] {
    if (least != nullptr) *least = 0;
    if (greatest != nullptr) *greatest = limits::greatest_priority;
    return cudaSuccess;
  });
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }
