// Random generators, and the default generator of each thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <thread>

#include "retape/core/error.hpp"
#include "retape/core/philox.hpp"

namespace retape {

/// A counter-based source of randomness: each random op takes one draw, whatever its size.
class Generator {
 public:
  /// Generators with one seed and different streams (say, one per rank) are independent.
  explicit Generator(std::uint64_t seed = 0, std::uint64_t stream = 0)
      : seed_(seed), stream_(stream) {}

  /// The next draw, for one random op.
  RandomDraw draw() {
    const detail::PhiloxBlock key = detail::philox({.key = seed_, .call = stream_}, 0);
    return {.key = (std::uint64_t{key.a} << 32U) | key.b, .call = draws_++};
  }

  /// Skips ahead. A seed, a stream and a number of draws are the whole state.
  void discard(std::uint64_t draws) { draws_ += draws; }

  std::uint64_t seed() const { return seed_; }
  std::uint64_t stream() const { return stream_; }
  std::uint64_t draws() const { return draws_; }

  friend bool operator==(const Generator&, const Generator&) = default;

 private:
  std::uint64_t seed_;
  std::uint64_t stream_;
  std::uint64_t draws_ = 0;
};

namespace detail {

inline const std::thread::id main_thread = std::this_thread::get_id();

/// Hands out streams of the main thread's seed to the threads that have not chosen a seed
/// themselves.
class ThreadStreams {
 public:
  static ThreadStreams& instance();

  /// It changes whenever the streams that were handed out become stale.
  std::uint64_t epoch() const { return epoch_.load(); }

  /// The top bit keeps these streams apart from those of ranks and from those that users number.
  Generator next();

  /// Another thread's seed counts only until the main thread has one, and restarts no thread: a
  /// loader that seeds itself for each batch must not make the others repeat their numbers.
  void set_seed(std::uint64_t seed);

  void set_rank(std::uint64_t rank);

 private:
  std::mutex mutex_;
  std::uint64_t seed_ = 0;
  bool main_has_seeded_ = false;
  std::uint64_t rank_ = 0;
  std::uint64_t threads_ = 0;
  std::atomic<std::uint64_t> epoch_ = 1;
};

/// One thread's default generator. Except on the main thread, it takes its seed and its stream from
/// ThreadStreams until the thread sets either.
class ThreadGenerator {
 public:
  static ThreadGenerator& of_this_thread();

  Generator& get();

  /// Whether its seed and its stream are the ones that ThreadStreams assigned.
  bool is_assigned() const;

  /// An assigned stream depends on the order in which threads start, so it does not stay.
  void restart(std::uint64_t seed);

 private:
  Generator generator_;
  Generator assigned_;
  std::uint64_t epoch_ = 0;
  bool follows_ = std::this_thread::get_id() != main_thread;
};

}  // namespace detail

/// The calling thread's generator, which random ops use unless given another. The main thread's
/// starts at seed 0. Every other thread gets a stream of its own of the main thread's seed.
Generator& default_generator();

/// Restarts the calling thread's generator. On the main thread, it also restarts those of the
/// threads that have never called it. A rank's stream stays, so ranks keep drawing different
/// numbers.
void manual_seed(std::uint64_t seed);

namespace detail {

inline RandomDraw draw_from(Generator* generator) {
  return (generator != nullptr ? *generator : default_generator()).draw();
}

void check_probability(double p, std::string_view op);

/// A mask that drops with probability `p`. One that drops nothing takes no draw.
DropoutMask draw_dropout_mask(double p, Generator* generator, std::string_view op);

}  // namespace detail
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/core/random.ipp"
#endif
