// The waits between the compute stream and NCCL's. mutants.cmake breaks three of them.
#include <doctest/doctest.h>

#include <thread>

#include <retape/cuda/memory.hpp>
#include <retape/dist/collectives.hpp>

#include "cuda/ranks.hpp"

namespace nccl_tests {
namespace {

/// On one rank a collective changes nothing. So these cases write and read next to it in its
/// stream, where its kernel would.
struct OneByte : Ranks {
  gpu::Scratch<char> byte{1};

  OneByte() {
    write(0, compute);
    communicator.wait(broadcast(), "a first call, which may wait for the whole GPU");
    synchronize(compute);
  }

  dist::Communicator::Ticket broadcast() {
    return communicator.broadcast({byte.data(), 1, dist::Communicator::Type::byte, rt::Cuda::name},
                                  0);
  }

  void write(int value, cudaStream_t stream) const {
    REQUIRE(cudaMemsetAsync(byte.data(), value, 1, stream) == cudaSuccess);
  }

  int read(cudaStream_t stream) const {
    char value = -1;
    gpu::copy_async(&value, byte.data(), 1, cudaMemcpyDeviceToHost, stream);
    synchronize(stream);
    return value;
  }
};

TEST_CASE_FIXTURE(OneByte, "a collective waits for the compute stream") {
  delay(compute, 200ms);
  write(7, compute);
  const auto ticket = broadcast();
  CHECK(read(side) == 7);
  communicator.wait(ticket, "a test");
  synchronize(compute);
}

TEST_CASE_FIXTURE(OneByte, "the compute stream waits for a collective") {
  delay(side, 200ms);
  write(7, side);
  communicator.wait(broadcast(), "a test");
  CHECK(read(compute) == 7);
  synchronize(side);
}

TEST_CASE_FIXTURE(OneByte, "a header does not queue behind a collective on the device") {
  delay(compute, 1500ms);
  const auto ticket = broadcast();
  dist::barrier(world);
  CHECK(!communicator.test(ticket));
  communicator.wait(ticket, "a test");
  synchronize(compute);
}

TEST_CASE_FIXTURE(OneByte, "a collective that tests as ended has its result in place") {
  delay(side, 200ms);
  write(7, side);
  const auto ticket = broadcast();
  while (!communicator.test(ticket)) std::this_thread::yield();
  CHECK(read(compute) == 7);
}

}  // namespace
}  // namespace nccl_tests
