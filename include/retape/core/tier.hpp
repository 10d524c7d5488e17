// The slower memory that a device's blocks are offloaded to: a file for a CPU, and pinned host
// memory for a GPU.
#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace retape::detail {

/// A copy that has started. Its block must stay allocated, and untouched, until `wait`.
class Transfer {
 public:
  virtual ~Transfer() = default;

  /// Makes the device's later work follow the copy. It throws if the copy has failed.
  virtual void wait() = 0;
  /// Whether `wait` would hold nothing up.
  virtual bool has_ended() const = 0;
};

/// Where the copy of one block lies.
class Place {
 public:
  virtual ~Place() = default;

  virtual std::unique_ptr<Transfer> load(void* block) = 0;
};

/// A place that can also be written. A model's own file is a Place that cannot.
class WritablePlace : public Place {
 public:
  virtual std::unique_ptr<Transfer> store(const void* block) = 0;
};

class Tier {
 public:
  virtual ~Tier() = default;

  /// The place outlives the tier. It throws if the tier is full.
  virtual std::shared_ptr<WritablePlace> place_for(std::size_t bytes) = 0;
  /// Throws now if places of so many bytes in all could not be had later.
  virtual void reserve(std::size_t /*bytes*/) {}

  virtual std::string name() const = 0;
  /// Whether writes wear it out, so that a plan avoids them at any cost in time.
  virtual bool wears_out() const = 0;
  /// The arithmetic operations that the device does in the time that one byte takes to move.
  virtual double operations_per_byte() const = 0;
  /// The memory that a limit must leave to the process, beside the `held` bytes of the allocator.
  virtual std::size_t overhead(std::size_t /*held*/) const { return 0; }
  /// The most that the process has had of the limited memory, or 0 if the system does not say.
  virtual std::size_t process_peak() const { return 0; }
};

}  // namespace retape::detail
