// What the tape and the optimizers know of sharding. dist/ implements `Ranks`.
//
// Every parameter is cut into one range of elements for each rank. The ranges depend on its size
// alone, so freezing, unfreezing and new buckets move nothing between the ranks.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/array.hpp"

namespace retape::detail {

/// Both backends work in packs of up to this many elements. A range of whole packs keeps each
/// element on the instructions that it has in a whole update, and keeps a GPU's loads aligned.
inline constexpr Index range_alignment = 16;

/// Consecutive elements of a parameter, in row-major order.
struct ElementRange {
  Index start;
  Index end;

  Index size() const { return end - start; }

  /// The view of those elements in a contiguous array.
  Array of(const Array& whole) const {
    return whole.viewed(Layout::contiguous({size()}, whole.layout.offset + start));
  }
};

/// The size of each rank's range. The last ranges are shorter or empty, where the elements run out.
inline Index range_size(Index elements, int ranks) {
  return round_up(ceil_div(elements, ranks), range_alignment);
}

inline ElementRange range_of_rank(Index elements, int rank, int ranks) {
  const Index size = range_size(elements, ranks);
  return {std::min(rank * size, elements), std::min((rank + 1) * size, elements)};
}

/// This rank's part of an array, which any rank can ask for whole. The others answer at their next
/// collective, so a rank may read a sharded array by itself.
struct Offer {
  struct Part {
    Array elements;
    std::uint64_t revision = 0;  ///< parts of different revisions do not belong together
  };

  std::string key;  ///< names the array on all ranks, and in messages
  const ArrayType* type;
  Shape shape;
  std::optional<int> owner;  ///< the one rank that has all of it, if it is not cut into ranges
  std::function<std::optional<Part>()> part;  ///< gives nothing once the array is gone
};

/// The ranks that share the parameters of one DataParallel.
class Ranks {
 public:
  virtual ~Ranks() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// Throws on all ranks unless all are at this call, with the same descriptions.
  virtual void agree(std::string_view call, const std::vector<std::string>& descriptions) = 0;
  /// If `work` throws, the other ranks throw at their next `agree`.
  virtual void sharing_failure(const std::function<void()>& work) = 0;
  /// Runs traffic that the ranks have agreed on. If it throws, the job ends. The next three
  /// functions are such traffic.
  virtual void transfer(const std::function<void()>& work) = 0;

  virtual void sum(double* number, std::string_view device) = 0;
  virtual void broadcast(const Array& array, int root) = 0;
  /// Starts to give all ranks each rank's range of these arrays of one type. The result waits for
  /// that.
  virtual std::function<void()> start_gather(std::vector<Array> arrays) = 0;
  /// The most bytes that one such call should take.
  virtual std::size_t gather_bytes() const = 0;

  /// Chooses the rank that keeps a state which cannot be cut. All ranks call it in the same order.
  virtual int choose_owner(Index elements) = 0;

  /// The offer stands for as long as the result lives.
  virtual std::shared_ptr<const Offer> offer(Offer offer) = 0;
  /// Keeps an offer until the next collective has ended, for ranks that have yet to get there.
  virtual void keep_until_next_collective(Offer offer) = 0;
  virtual Array request(const Offer& offer) = 0;
};

/// One parameter's place among the ranks.
struct Shard {
  std::shared_ptr<Ranks> ranks;
  std::string name;  ///< the same on all ranks, and unique among all their DataParallels
  ElementRange range;
  bool cuts_gradient;
  bool is_active = true;  ///< false once its DataParallel is gone
  int optimizers = 0;     ///< how many have sharded their state by it
  std::shared_ptr<const Offer> gradient{};
};

}  // namespace retape::detail
