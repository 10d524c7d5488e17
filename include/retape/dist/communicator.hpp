// The interface of a transport, which MPI, NCCL or a program of your own implements.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "retape/core/device.hpp"

namespace retape::dist {

/// How `all_reduce` combines the ranks' values.
enum class ReduceOp : std::uint8_t { sum, min, max };

/// A time-out. Any `std::chrono` duration converts to it.
using Seconds = std::chrono::duration<double>;

/// Collectives over raw memory, which are all that retape needs from MPI or NCCL. Each collective
/// works in place and returns at once. Its memory belongs to the communicator until `test` or
/// `wait` reports its end. Every rank must start the same collectives in the same order.
class Communicator {
 public:
  enum class Type : std::uint8_t { byte, int64, float32, float64 };

  /// Contiguous elements in the memory of the named device.
  struct Region {
    void* data = nullptr;
    std::size_t count = 0;
    Type type = Type::byte;
    std::string_view device = Cpu::name;
  };

  /// Names a collective that has started, for `test` and `wait`.
  using Ticket = std::uint64_t;

  Communicator() = default;
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  virtual ~Communicator() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Reduces the region over all ranks. It must leave the same bits on every rank.
  virtual Ticket all_reduce(const Region& region, ReduceOp op) = 0;
  /// The region has one part per rank, of `counts` elements. Each rank fills its own part
  /// beforehand, and has all parts afterwards.
  virtual Ticket all_gather(const Region& region, std::span<const std::size_t> counts) = 0;
  /// The region has parts as for `all_gather`. Each rank gets the sum of its own part over all
  /// ranks, and its other parts become undefined.
  virtual Ticket reduce_scatter(const Region& region, std::span<const std::size_t> counts) = 0;
  virtual Ticket broadcast(const Region& region, int root) = 0;

  /// Makes progress on all collectives, and returns whether this one has ended.
  virtual bool test(Ticket ticket) = 0;
  /// Waits for the collective to end. After the time-out it aborts, with `what` in the message.
  virtual void wait(Ticket ticket, std::string_view what) = 0;
  virtual void set_timeout(Seconds timeout) = 0;

  /// Prints the message, and ends every rank's process with a non-zero status.
  [[noreturn]] virtual void abort(std::string_view message) = 0;
};

}  // namespace retape::dist
