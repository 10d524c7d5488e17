// The waits between the compute stream and the copies to and from pinned host memory. mutants.cmake
// breaks each of them.
#include <doctest/doctest.h>

#include <retape/cuda/host_tier.hpp>
#include <retape/cuda/memory.hpp>

#include "cuda/ranks.hpp"

namespace nccl_tests {
namespace {

/// A byte on the GPU, and its place on the host, which starts with a 1.
struct OffloadedByte {
  gpu::Scratch<char> byte{1};
  cudaStream_t compute = rt::cuda::stream();
  gpu::HostTier tier;
  std::shared_ptr<rt::detail::WritablePlace> place = tier.place_for(1);

  OffloadedByte() {
    write(1);
    synchronize(compute);
    place->store(byte.data())->wait();
    settle();
  }

  static void settle() { REQUIRE(cudaDeviceSynchronize() == cudaSuccess); }

  void write(int value) const {
    REQUIRE(cudaMemsetAsync(byte.data(), value, 1, compute) == cudaSuccess);
  }

  int read() const {
    char value = -1;
    gpu::copy_async(&value, byte.data(), 1, cudaMemcpyDeviceToHost, compute);
    synchronize(compute);
    return value;
  }

  int stored() const {
    settle();
    place->load(byte.data())->wait();
    settle();
    return read();
  }
};

TEST_CASE_FIXTURE(OffloadedByte, "an offload waits for the compute stream") {
  delay(compute, 200ms);
  write(7);
  const auto offload = place->store(byte.data());
  synchronize(tier.streams().to_host);
  offload->wait();
  CHECK(stored() == 7);
}

TEST_CASE_FIXTURE(OffloadedByte, "a block is not used again before its offload has ended") {
  write(7);
  delay(tier.streams().to_host, 200ms);
  place->store(byte.data())->wait();
  write(9);
  synchronize(compute);
  CHECK(stored() == 7);
}

TEST_CASE_FIXTURE(OffloadedByte, "the compute stream waits for a prefetch") {
  write(9);
  delay(tier.streams().to_device, 200ms);
  place->load(byte.data())->wait();
  CHECK(read() == 1);
  settle();
}

}  // namespace
}  // namespace nccl_tests
