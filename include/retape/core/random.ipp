#pragma once

#include <algorithm>
#include <cstdint>
#include <mutex>
#include <thread>

#include "retape/core/random.hpp"

namespace retape::detail {

RETAPE_INLINE ThreadStreams& ThreadStreams::instance() {
  static auto* const streams = new ThreadStreams;  // threads may outlive static objects
  return *streams;
}

RETAPE_INLINE Generator ThreadStreams::next() {
  const std::lock_guard lock(mutex_);
  return Generator(seed_, (std::uint64_t{1} << 63U) + (threads_++ << 32U) + rank_);
}

RETAPE_INLINE void ThreadStreams::set_seed(std::uint64_t seed) {
  const std::lock_guard lock(mutex_);
  if (std::this_thread::get_id() != main_thread) {
    if (!main_has_seeded_) seed_ = seed;
    return;
  }
  main_has_seeded_ = true;
  seed_ = seed;
  threads_ = 0;
  ++epoch_;
}

RETAPE_INLINE void ThreadStreams::set_rank(std::uint64_t rank) {
  const std::lock_guard lock(mutex_);
  rank_ = rank;
  ++epoch_;
}

RETAPE_INLINE ThreadGenerator& ThreadGenerator::of_this_thread() {
  thread_local ThreadGenerator generator;
  return generator;
}

RETAPE_INLINE Generator& ThreadGenerator::get() {
  if (!is_assigned()) return generator_;
  ThreadStreams& streams = ThreadStreams::instance();
  if (const std::uint64_t epoch = streams.epoch(); epoch != epoch_) {
    epoch_ = epoch;
    generator_ = assigned_ = streams.next();
  }
  return generator_;
}

RETAPE_INLINE bool ThreadGenerator::is_assigned() const {
  return follows_ && generator_.seed() == assigned_.seed() &&
         generator_.stream() == assigned_.stream();
}

RETAPE_INLINE void ThreadGenerator::restart(std::uint64_t seed) {
  generator_ = Generator(seed, is_assigned() ? 0 : generator_.stream());
  follows_ = false;
}

}  // namespace retape::detail

namespace retape {

RETAPE_INLINE Generator& default_generator() {
  return detail::ThreadGenerator::of_this_thread().get();
}

RETAPE_INLINE void manual_seed(std::uint64_t seed) {
  detail::ThreadGenerator::of_this_thread().restart(seed);
  detail::ThreadStreams::instance().set_seed(seed);
}

}  // namespace retape

namespace retape::detail {

RETAPE_INLINE void check_probability(double p, std::string_view op) {
  require(p >= 0 && p <= 1, op, "the probability must lie in [0, 1], but it is ", p);
}

RETAPE_INLINE DropoutMask draw_dropout_mask(double p, Generator* generator, std::string_view op) {
  check_probability(p, op);
  if (p == 0) return {};
  return {.draw = draw_from(generator),
          .threshold = static_cast<std::uint32_t>(std::clamp(p * 0x1p32, 1.0, 0x1p32 - 1)),
          .scale = p < 1 ? 1 / (1 - p) : 0};
}

}  // namespace retape::detail
