// Shadows the vendor's header, and supplies what nvcc would, so that a host compiler builds
// kernels.
#pragma once

#include <cuda_runtime_api.h>
#include <math.h>
#include <vector_functions.h>

#include <cstddef>
#include <cstdint>
#include <type_traits>

// The vendor's headers define the other qualifiers for a host compiler.
#define __launch_bounds__(...)

// One emulated thread runs at a time, in the whole process.
extern uint3 threadIdx, blockIdx;
extern dim3 blockDim, gridDim;

namespace emulator::detail {

struct CallSite {
  const char* file;
  int line;
};

enum class WarpOperation { sync, ballot, shuffle, shuffle_xor, shuffle_up };

void meet_block(CallSite site);
/// `selector` is the shuffle's lane, lane mask or distance.
std::uint64_t meet_warp(WarpOperation operation, unsigned mask, std::uint64_t value = 0,
                        unsigned selector = 0, int width = 32);

template <class T>
T shuffle(WarpOperation operation, unsigned mask, T value, unsigned selector, int width) {
  static_assert(std::is_arithmetic_v<T> && (sizeof(T) == 4 || sizeof(T) == 8));
  using Bits = std::conditional_t<sizeof(T) == 4, std::uint32_t, std::uint64_t>;
  const auto bits = meet_warp(operation, mask, __builtin_bit_cast(Bits, value), selector, width);
  return __builtin_bit_cast(T, static_cast<Bits>(bits));
}

template <class T>
T exchange(T* address, T value) {
  const T old = *address;
  *address = value;
  return old;
}

/// A kernel and its arguments, with their types erased.
struct KernelCall {
  void (*kernel)();
  void (*invoke)(void (*kernel)(), const void* arguments);
  const void* arguments;
  std::size_t argument_bytes;
  bool padding_is_zero;
};

inline constexpr std::size_t max_argument_alignment = 64;

cudaError_t launch(const cudaLaunchConfig_t* config, const KernelCall& call);

template <class... Parameters>
cudaError_t pack_and_launch(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                            std::type_identity_t<Parameters>... arguments) {
  auto pack = [=](void (*erased)()) { reinterpret_cast<decltype(kernel)>(erased)(arguments...); };
  using Pack = decltype(pack);
  static_assert(alignof(Pack) <= max_argument_alignment);
  const auto invoke = [](void (*erased)(), const void* copy) {
    (*static_cast<const Pack*>(copy))(erased);
  };
  KernelCall call{reinterpret_cast<void (*)()>(kernel), invoke, &pack, sizeof pack, false};
#if __has_builtin(__builtin_clear_padding)
  if constexpr (std::is_trivially_copyable_v<Pack>) {
    __builtin_clear_padding(&pack);
    call.padding_is_zero = true;
  }
#endif
  return launch(config, call);
}

}  // namespace emulator::detail

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               Arguments&&... arguments) {
  return emulator::detail::pack_and_launch(config, kernel, static_cast<Arguments&&>(arguments)...);
}

inline void __syncthreads(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  emulator::detail::meet_block({file, line});
}

inline void __threadfence() {}

inline void __syncwarp(unsigned mask = ~0U) {
  emulator::detail::meet_warp(emulator::detail::WarpOperation::sync, mask);
}

inline unsigned __ballot_sync(unsigned mask, int predicate) {
  using namespace emulator::detail;
  return static_cast<unsigned>(meet_warp(WarpOperation::ballot, mask, predicate != 0));
}

template <class T>
T __shfl_sync(unsigned mask, T value, int lane, int width = 32) {
  using namespace emulator::detail;
  return shuffle(WarpOperation::shuffle, mask, value, static_cast<unsigned>(lane), width);
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = 32) {
  using namespace emulator::detail;
  return shuffle(WarpOperation::shuffle_xor, mask, value, static_cast<unsigned>(lane_mask), width);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32) {
  using namespace emulator::detail;
  return shuffle(WarpOperation::shuffle_up, mask, value, distance, width);
}

// Threads give way only where they wait, so plain accesses are atomic.
inline float atomicAdd(float* at, float x) { return emulator::detail::exchange(at, *at + x); }
inline double atomicAdd(double* at, double x) { return emulator::detail::exchange(at, *at + x); }
inline unsigned atomicAdd(unsigned* at, unsigned x) {
  return emulator::detail::exchange(at, *at + x);
}
inline int atomicAdd(int* at, int x) {
  return static_cast<int>(atomicAdd(reinterpret_cast<unsigned*>(at), static_cast<unsigned>(x)));
}
inline unsigned long long atomicAdd(unsigned long long* at, unsigned long long x) {
  return emulator::detail::exchange(at, *at + x);
}
inline unsigned atomicCAS(unsigned* at, unsigned expected, unsigned x) {
  return emulator::detail::exchange(at, *at == expected ? x : *at);
}
inline unsigned long long atomicCAS(unsigned long long* at, unsigned long long expected,
                                    unsigned long long x) {
  return emulator::detail::exchange(at, *at == expected ? x : *at);
}

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __umulhi(unsigned a, unsigned b) {
  return static_cast<unsigned>(std::uint64_t{a} * b >> 32);
}

// glibc declares some of these names too, so the linkage has to agree.
extern "C" {
inline float __expf(float x) noexcept { return expf(x); }
inline float rsqrtf(float x) noexcept { return 1 / sqrtf(x); }
inline double rsqrt(double x) noexcept { return 1 / sqrt(x); }
}
