// Device and pinned allocations, and copies between them.
#include "memory.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

#include "asan.hpp"
#include "entry.hpp"
#include "limits.hpp"
#include "streams.hpp"

using namespace emulator::detail;

namespace {

/// Only the start of an allocation is closed to the host, to keep synchronisation cheap.
constexpr std::size_t guarded_bytes = 64 << 10;

enum class Space { pageable, pinned, device };

struct Allocation {
  Space space;
  std::size_t bytes;
  bool stream_ordered = false;
  /// Its stream has yet to reach the allocation, so not even work may touch it.
  bool awaited = false;
  /// The host has freed it, but its stream has yet to reach that point.
  bool freed = false;
};

struct Heap {
  std::map<char*, Allocation, std::less<>> allocations;
  std::size_t capacity = emulator::default_capacity;
  std::size_t used = 0;
  bool accessible = false;
};

Heap& heap() { return immortal<Heap>(); }

void update_guard(char* begin, const Allocation& allocation) {
  if (allocation.space != Space::device) return;
  const std::size_t bytes = std::min(allocation.bytes, guarded_bytes);
  if (heap().accessible && !allocation.awaited) {
    __asan_unpoison_memory_region(begin, bytes);
  } else {
    __asan_poison_memory_region(begin, bytes);
  }
}

struct Location {
  Space space;
  /// False if the range starts in an allocation but overruns it, or that has been freed.
  bool valid;
};

Location locate(const void* pointer, std::size_t bytes) {
  const auto* begin = static_cast<const char*>(pointer);
  const auto after = heap().allocations.upper_bound(begin);
  if (after == heap().allocations.begin()) return {Space::pageable, true};
  const auto& [start, allocation] = *std::prev(after);
  const auto offset = static_cast<std::size_t>(begin - start);
  if (offset > allocation.bytes) return {Space::pageable, true};
  return {allocation.space, !allocation.freed && bytes <= allocation.bytes - offset};
}

bool lies_in(Space space, const void* begin, std::size_t bytes) {
  const std::scoped_lock lock(mutex());
  const Location location = locate(begin, bytes);
  return location.valid && location.space == space;
}

std::size_t free_bytes() { return heap().capacity - std::min(heap().used, heap().capacity); }

cudaError_t allocate(void** pointer, const Allocation& allocation) {
  const bool on_device = allocation.space == Space::device;
  *pointer = nullptr;
  if (allocation.bytes == 0) return cudaSuccess;
  if (on_device && allocation.bytes > free_bytes()) return cudaErrorMemoryAllocation;
  if (posix_memalign(pointer, limits::allocation_alignment, allocation.bytes) != 0)
    return cudaErrorMemoryAllocation;
  auto* begin = static_cast<char*>(*pointer);
  if (!dry()) std::memset(begin, limits::poison, allocation.bytes);
  update_guard(begin, heap().allocations[begin] = allocation);
  if (on_device) heap().used += allocation.bytes;
  ++(on_device ? tally().device_allocations : tally().pinned_allocations);
  return cudaSuccess;
}

/// Ends the allocation for the host.
Allocation retire(void* pointer, Space space) {
  const auto found = heap().allocations.find(static_cast<char*>(pointer));
  require(found != heap().allocations.end() && found->second.space == space && !found->second.freed,
          "the pointer is not the start of a live allocation of that kind");
  found->second.freed = true;
  return found->second;
}

void release(void* pointer) {
  const Allocation allocation = heap().allocations.extract(static_cast<char*>(pointer)).mapped();
  if (allocation.space == Space::device) heap().used -= allocation.bytes;
  std::free(pointer);
}

cudaError_t free_now(void* pointer, Space space) {
  if (pointer == nullptr) return cudaSuccess;
  if (!retire(pointer, space).stream_ordered) {
    ++tally().host_synchronisations;
    drain_current_device();
  }
  release(pointer);
  return cudaSuccess;
}

cudaMemcpyKind kind_of_copy(Space to, Space from) {
  if (from == Space::device)
    return to == Space::device ? cudaMemcpyDeviceToDevice : cudaMemcpyDeviceToHost;
  return to == Space::device ? cudaMemcpyHostToDevice : cudaMemcpyHostToHost;
}

}  // namespace

namespace emulator {

std::size_t detail::device_capacity() { return heap().capacity; }

void detail::set_device_memory_accessible(bool accessible) {
  if (std::exchange(heap().accessible, accessible) == accessible) return;
  for (const auto& [begin, allocation] : heap().allocations) update_guard(begin, allocation);
}

bool is_device_memory(const void* begin, std::size_t bytes) {
  return lies_in(Space::device, begin, bytes);
}

bool is_pinned_memory(const void* begin, std::size_t bytes) {
  return lies_in(Space::pinned, begin, bytes);
}

void set_capacity(std::size_t bytes) {
  const std::scoped_lock lock(mutex());
  heap().capacity = bytes;
}

}  // namespace emulator

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  return runtime_call(__func__, [&] { return allocate(pointer, {Space::device, bytes}); });
}

cudaError_t cudaMallocHost(void** pointer, std::size_t bytes) {
  return runtime_call(__func__, [&] { return allocate(pointer, {Space::pinned, bytes}); });
}

cudaError_t cudaHostAlloc(void** pointer, std::size_t bytes, unsigned flags) {
  return runtime_call(__func__, [&] {
    constexpr unsigned known =
        cudaHostAllocPortable | cudaHostAllocMapped | cudaHostAllocWriteCombined;
    require((flags & ~known) == 0, "unknown flags");
    return allocate(pointer, {Space::pinned, bytes});
  });
}

cudaError_t cudaMallocAsync(void** pointer, std::size_t bytes, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    require_stream(stream);
    const cudaError_t status = allocate(
        pointer, {.space = Space::device, .bytes = bytes, .stream_ordered = true, .awaited = true});
    if (*pointer == nullptr) return status;
    push(stream, [begin = static_cast<char*>(*pointer)] {
      const auto found = heap().allocations.find(begin);
      if (found == heap().allocations.end())
        fail("memory was freed before its stream allocated it");
      found->second.awaited = false;
      update_guard(begin, found->second);
    });
    return status;
  });
}

cudaError_t cudaFree(void* pointer) {
  return runtime_call(__func__, [&] { return free_now(pointer, Space::device); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return runtime_call(__func__, [&] { return free_now(pointer, Space::pinned); });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    require_stream(stream);
    if (pointer == nullptr) return cudaSuccess;
    retire(pointer, Space::device);
    push(stream, [=] { release(pointer); });
    return cudaSuccess;
  });
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return runtime_call(__func__, [&] {
    *free = free_bytes();
    *total = heap().capacity;
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int /*device*/) {
  return runtime_call(__func__, [&] {
    *pool = reinterpret_cast<cudaMemPool_t>(&heap());
    return cudaSuccess;
  });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, std::size_t /*kept_bytes*/) {
  return runtime_call(__func__, [&] {
    require(pool == reinterpret_cast<cudaMemPool_t>(&heap()), "no such pool");
    return cudaSuccess;
  });
}

cudaError_t cudaMemsetAsync(void* pointer, int value, std::size_t bytes, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    require_stream(stream);
    if (bytes == 0) return cudaSuccess;
    require(emulator::is_device_memory(pointer, bytes), "the range is not in a device allocation");
    ++tally().copies_and_fills;
    push_unless_dry(stream, [=] { std::memset(pointer, value, bytes); });
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    require_stream(stream);
    if (bytes == 0) return cudaSuccess;
    require(to != nullptr && from != nullptr, "a pointer is null");
    const Location target = locate(to, bytes), source = locate(from, bytes);
    require(target.valid && source.valid, "a range overruns its allocation, or that was freed");
    const cudaMemcpyKind actual = kind_of_copy(target.space, source.space);
    require(kind == actual || kind == cudaMemcpyDefault, "the kind does not match the pointers");

    const bool pageable = source.space == Space::pageable || target.space == Space::pageable;
    const bool blocks = target.space == Space::pageable || actual == cudaMemcpyHostToHost;
    ++tally().copies_and_fills;
    tally().pageable_copies += pageable;
    tally().host_synchronisations += pageable || blocks;
    if (pageable && !blocks) {
      // The driver stages the source before it returns. It may wait for the stream, or may not.
      const auto* begin = static_cast<const char*>(from);
      push_unless_dry(stream, [=, staged = std::string(begin, bytes)] {
        std::memcpy(to, staged.data(), bytes);
      });
      return cudaSuccess;
    }
    if (dry() && actual == cudaMemcpyDeviceToHost) std::memset(to, 0, bytes);
    push_unless_dry(stream, [=] { std::memcpy(to, from, bytes); });
    if (blocks) drain(stream);
    return cudaSuccess;
  });
}
