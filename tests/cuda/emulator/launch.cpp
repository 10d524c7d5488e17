// Checks a kernel launch, copies its arguments and puts it on its stream.
#include <cstring>
#include <map>

#include "asan.hpp"
#include "entry.hpp"
#include "grid.hpp"
#include "limits.hpp"
#include "streams.hpp"

namespace emulator {
namespace {

using namespace detail;

/// Counted for each kernel, or kernels launched by turns would each keep one direction.
struct Orders {
  std::uint64_t seed = 0;
  std::map<void (*)(), std::uint64_t> launches;
};

struct alignas(max_argument_alignment) ArgumentChunk {
  char bytes[max_argument_alignment];
};

bool within(dim3 extent, unsigned x, unsigned y, unsigned z) {
  return extent.x > 0 && extent.y > 0 && extent.z > 0 && extent.x <= x && extent.y <= y &&
         extent.z <= z;
}

void check_configuration(const cudaLaunchConfig_t& config) {
  const dim3 block = config.blockDim;
  require(within(config.gridDim, limits::grid_x, limits::grid_y_and_z, limits::grid_y_and_z),
          "the grid is empty or too large", cudaErrorInvalidConfiguration);
  require(within(block, limits::block_threads, limits::block_threads, limits::block_z) &&
              block.x * block.y * block.z <= limits::block_threads,
          "the block is empty or too large", cudaErrorInvalidConfiguration);
  require(config.dynamicSmemBytes <= limits::shared_bytes, "more than 48 KiB of shared memory");
  require(config.numAttrs == 0, "launch attributes are not emulated", cudaErrorNotSupported);
  require_stream_of_current_device(config.stream);
}

/// Whether ASan knows the address as part of a stack, or of a heap block that a GPU cannot reach.
bool is_out_of_reach(void* address) {
  // Most words are numbers, and asking ASan is slow.
  const auto bits = reinterpret_cast<std::uintptr_t>(address);
  if (bits >> 40 == 0 || bits >> 48 != 0) return false;
  if (is_device_memory(address, 0) || is_pinned_memory(address, 0)) return false;
  void* region = nullptr;
  std::size_t bytes = 0;
  const std::string_view kind = __asan_locate_address(address, nullptr, 0, &region, &bytes);
  return kind == "stack" ||
         (kind == "heap" && bits - reinterpret_cast<std::uintptr_t>(region) < bytes);
}

/// Pointers may hide inside structs, so this looks at every aligned word.
void check_arguments(const KernelCall& call) {
  require(call.argument_bytes <= limits::argument_bytes, "more than 4096 bytes of arguments");
  if (!call.padding_is_zero) return;
  for (std::size_t at = 0; at + sizeof(void*) <= call.argument_bytes; at += sizeof(void*)) {
    void* word = nullptr;
    std::memcpy(static_cast<void*>(&word), static_cast<const char*>(call.arguments) + at,
                sizeof word);
    require(!is_out_of_reach(word), "an argument points to pageable or freed memory");
  }
}

}  // namespace

cudaError_t detail::launch(const cudaLaunchConfig_t* config, const KernelCall& call) {
  return runtime_call("cudaLaunchKernelEx", [&] {
    require(config != nullptr && call.kernel != nullptr, "a pointer is null");
    check_configuration(*config);
    check_arguments(call);
    std::vector<ArgumentChunk> arguments(call.argument_bytes / sizeof(ArgumentChunk) + 1);
    std::memcpy(arguments.data(), call.arguments, call.argument_bytes);
    auto& orders = immortal<Orders>();
    const Order order{orders.seed, orders.launches[call.kernel]++};
    ++tally().kernel_launches;
    push_unless_dry(config->stream,
                    [call, order, config = *config, arguments = std::move(arguments)] {
                      KernelCall copy = call;
                      copy.arguments = arguments.data();
                      run_grid(config, copy, order);
                    });
    return cudaSuccess;
  });
}

void set_seed(std::uint64_t seed) {
  const std::scoped_lock lock(mutex());
  immortal<Orders>() = {seed, {}};
}

}  // namespace emulator
