// What tests, and the doubles of other libraries, can ask of the emulated GPU. All thread-safe.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace emulator {

/// Returns whether it has finished. If not, it holds up its stream and is called again later, with
/// the emulator's lock released in between. It runs under that lock, on any thread that calls the
/// runtime, so it must not block, throw, enqueue or synchronise. Only work may touch device memory.
using Work = std::function<bool()>;

/// Refuses the default stream and destroyed ones.
cudaError_t enqueue(cudaStream_t stream, Work work);

/// Enqueues the work of another library's double, which a dry run leaves out. It counts the call,
/// and a plan if the library would have had to compile one.
cudaError_t enqueue_library_call(cudaStream_t stream, bool new_plan, std::function<void()> work);

/// A dry run checks and counts every call, but computes and copies nothing, and the host reads
/// zeros. So it can count at the sizes of real models. RETAPE_EMULATOR_DRY=1 sets it from the
/// start.
void set_dry(bool dry);

/// Whether the range lies within one allocation that the host has not freed.
bool is_device_memory(const void* begin, std::size_t bytes);
bool is_pinned_memory(const void* begin, std::size_t bytes);

/// Streams run only what a synchronisation needs, which exposes reads that come too early. An
/// eager one runs as soon as its waits allow, which exposes writes that come too early.
void set_eager(cudaStream_t stream, bool eager);
/// Sets every stream, those created later too.
void set_all_eager(bool eager);
/// The streams that exist, oldest first.
std::vector<cudaStream_t> streams();

/// Restarts the sequence of orders in which blocks, warps and lanes run. With seed 0, the default,
/// a kernel's first launch ascends and its second descends.
void set_seed(std::uint64_t seed);

/// The device memory that all devices share. What is freed in a stream returns once the stream has
/// got that far.
inline constexpr std::size_t default_capacity = std::size_t{8} << 30;
void set_capacity(std::size_t bytes);

/// Whether cuBLASLt's heuristic finds algorithms for epilogues other than the default.
void set_epilogues_available(bool available);
/// Whether it finds any algorithm at all.
void set_products_available(bool available);

/// Makes the next call of `function` do nothing and return `status`, which must not be success.
void fail_next(std::string_view function, int status);
/// For a double to call on entry: the status that `fail_next` set, once, and otherwise 0.
int take_failure(std::string_view function);

/// Why a call was last refused. The reason also goes to stderr.
std::string last_refusal();

/// The enumerations are cuBLASLt's, held as integers to keep its header out.
struct MatmulCall {
  std::uint32_t epilogue = 0;
  int compute_type = 0;
  double beta = 0;
  const void* d = nullptr;
};

/// Counted when the host makes the call, not when the work runs.
struct Counters {
  /// Calls that may block on a GPU: synchronisations, pageable copies, cudaFree and cudaFreeHost.
  std::int64_t host_synchronisations = 0;
  /// Those of them that wait for all the work of a stream, and not for an event.
  std::int64_t drains = 0;
  std::int64_t pageable_copies = 0;
  std::int64_t copies_and_fills = 0;
  std::int64_t library_calls = 0;
  std::int64_t library_plans = 0;
  std::int64_t kernel_launches = 0;
  std::int64_t device_allocations = 0;
  std::int64_t pinned_allocations = 0;
  std::int64_t heuristic_queries = 0;
  std::int64_t matmuls = 0;
  MatmulCall last_matmul;

  /// All that was put into streams.
  std::int64_t launches() const {
    return kernel_launches + matmuls + library_calls + copies_and_fills;
  }
};

/// At exit, a program appends some of them as JSON to the file that RETAPE_EMULATOR_COUNTERS names.
Counters counters();
void reset_counters();

}  // namespace emulator
