// Detects parameters whose values differ between ranks, whatever the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/autograd/tape/budget_hooks.hpp"
#include "retape/dist/reducer/replicas.hpp"

namespace retape::detail {

/// A digest of all weights travels in the header of every step. Computing it costs one read of the
/// weights that may have changed.
class DriftCheck {
 public:
  explicit DriftCheck(const Replicas& replicas)
      : replicas_(&replicas), digests_(replicas.size()), digested_(replicas.size()) {}

  /// Reads the weights, and returns one digest of them all.
  std::uint64_t digest() {
    forget_started();
    start();
    finish_started();
    return combined();
  }

  /// Does the same without waiting for a GPU, whose weights therefore enter as they were at the
  /// last call. So if the ranks' results differ, `digest` must confirm that.
  std::uint64_t digest_without_waiting() {
    finish_started();
    start();
    return combined();
  }

  /// Call it after a failure, since a download that follows a bad index would throw for it again.
  void forget_started() { started_.clear(); }

  /// Throws on all ranks if any parameter's value differs between them. Every rank must have called
  /// `digest()` first.
  void compare(Group& group) const {
    using Digests = std::vector<std::uint64_t>;
    const std::vector<std::string> packets =
        group.exchange("the comparison of replicas", pack(digests_));
    const auto expected = unpacked<Digests>(packets.front());
    std::optional<std::pair<std::size_t, std::size_t>> first;
    for (std::size_t rank = 1; rank < packets.size(); ++rank) {
      const auto theirs = unpacked<Digests>(packets[rank]);
      for (std::size_t k = 0; k < expected.size(); ++k) {
        if (theirs[k] == expected[k]) continue;
        (*replicas_)[k].diverged_version = (*replicas_)[k].version;  // an export refuses it
        if (!first) first.emplace(rank, k);
      }
    }
    if (first) {
      const auto [rank, k] = *first;
      group.refuse(join("DataParallel: ", replicas_->description(k), " on rank ", rank,
                        " differs from rank 0's; every rank must make the same updates, at the "
                        "same rate, even with no data of its own. broadcast_parameters() copies "
                        "rank 0's values, but not its optimizer's state"));
    }
  }

 private:
  /// A frozen parameter keeps its digest for as long as its Revision stays the same.
  struct Revision {
    std::uint64_t version = 0;
    const ArrayType* type = nullptr;

    static Revision of(const ParameterState& state) {
      return {state.version, &state.precise_type()};
    }
    friend bool operator==(const Revision&, const Revision&) = default;
  };

  /// The digests of some parameters on one device, which may still be under way.
  struct Started {
    std::vector<std::size_t> positions;
    std::vector<Revision> revisions;
    Download results;
  };

  void start() {
    const OutsideBudget table;  // the pass is planned, so the budget must not evict for this
    std::map<std::string_view, std::vector<std::size_t>> stale_by_device;
    for (std::size_t k = 0; k < replicas_->size(); ++k) {
      const ParameterState& state = (*replicas_)[k];
      if (!state.trainable && digested_[k] == Revision::of(state)) continue;
      if (state.trainable || state.has_master()) {
        stale_by_device[state.type().device].push_back(k);
        continue;
      }
      digests_[k] = state.value_digest();  // another rank may have widened what is narrow here
      digested_[k] = Revision::of(state);
    }
    for (const auto& of_device : stale_by_device) {
      const std::span<const std::size_t> stale = of_device.second;
      for_streamed_runs(
          stale.size(),
          [&](std::size_t n, Blocks& blocks) {
            blocks.push_back(compared((*replicas_)[stale[n]]).storage.get());
          },
          [&](std::size_t first, std::size_t end) { start(stale.subspan(first, end - first)); });
    }
  }

  /// No two ranks have the same range of a sharded master.
  static const Array& compared(const ParameterState& state) {
    return state.shard() ? state.value() : state.own_precise();
  }

  void start(std::span<const std::size_t> positions) {
    const UsingBlocks reading(Writes::nothing);
    Started started{{positions.begin(), positions.end()}, {}, {}};
    std::vector<ByteSpan> spans;
    for (const std::size_t k : positions) {
      const dist::Communicator::Region bytes = bytes_of(compared((*replicas_)[k]));
      spans.push_back({bytes.data, static_cast<Index>(bytes.count)});
      started.revisions.push_back(Revision::of((*replicas_)[k]));
    }
    const ArrayType& type = (*replicas_)[positions.front()].type();
    started.results = type.digests(spans);
    if (type.device == Cpu::name) {
      finish(started);
    } else {
      started_.push_back(std::move(started));
    }
  }

  void finish_started() {
    for (const Started& started : std::exchange(started_, {})) finish(started);
  }

  void finish(const Started& started) {
    std::vector<std::uint64_t> results(started.positions.size());
    started.results(results.data());
    for (std::size_t n = 0; n < results.size(); ++n) {
      digests_[started.positions[n]] = results[n];
      digested_[started.positions[n]] = started.revisions[n];
    }
  }

  std::uint64_t combined() const {
    std::uint64_t all = 0;
    for (std::size_t k = 0; k < digests_.size(); ++k) {
      all += digest_term(digests_[k], static_cast<Index>(k));
    }
    return all;
  }

  const Replicas* replicas_;
  std::vector<std::uint64_t> digests_;
  std::vector<Revision> digested_;
  std::vector<Started> started_;
};

}  // namespace retape::detail
