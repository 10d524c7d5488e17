// Gives each rank random streams of its own, so that dropout masks differ between ranks.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "retape/core/random.hpp"

namespace retape::detail {

/// While in scope, default generators draw from streams of this rank's own. A thread that has
/// chosen a stream keeps it.
class RankStream {
 public:
  /// Returns the RankStream that all DataParallels of this thread share. Rank 0 keeps the default
  /// streams, and gets null.
  static std::shared_ptr<RankStream> shared(int rank) {
    if (rank == 0) return nullptr;
    thread_local std::weak_ptr<RankStream> current;
    std::shared_ptr<RankStream> stream = current.lock();
    if (!stream) current = stream = std::make_shared<RankStream>(static_cast<std::uint64_t>(rank));
    return stream;
  }

  explicit RankStream(std::uint64_t rank) {
    const std::uint64_t stream = default_generator().stream();
    if (stream == 0 || ThreadGenerator::of_this_thread().is_assigned()) {
      earlier_ = stream;
      switch_to(stream + rank);
    }
    ThreadStreams::instance().set_rank(rank);
  }
  RankStream(const RankStream&) = delete;
  RankStream& operator=(const RankStream&) = delete;
  ~RankStream() {
    if (earlier_) switch_to(*earlier_);
    ThreadStreams::instance().set_rank(0);
  }

 private:
  static void switch_to(std::uint64_t stream) {
    Generator next(default_generator().seed(), stream);
    next.discard(default_generator().draws());
    default_generator() = next;
  }

  std::optional<std::uint64_t> earlier_;
};

}  // namespace retape::detail
