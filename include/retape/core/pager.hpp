// Moves a device's long-lived blocks to a slower tier and back, under a MemoryLimit.
//
// The pager is a write-back cache. Touching a block that is away fetches it, and an allocation that
// would pass the limit evicts others, so a result never depends on a plan. Plans make it fast: they
// say which share of each kind of block stays, and call `prefetch` and `offload` for the others.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "retape/core/allocator.hpp"
#include "retape/core/block_use.hpp"
#include "retape/core/tier.hpp"

namespace retape::detail {

class Storage;

/// What a block holds, from the kind that gains most by staying to the one that gains least.
enum class Holding : std::uint8_t {
  weights,  ///< those that train, with their masters
  gradients,
  state,
  fixed,   ///< frozen weights and buffers, which are written to the tier once
  frozen,  ///< frozen weights that can be read again from the model's file
  saved,   ///< activations
};

inline constexpr std::size_t holdings = 6;

struct ByHolding : std::array<std::size_t, holdings> {
  using array::operator[];
  std::size_t& operator[](Holding holding) { return (*this)[static_cast<std::size_t>(holding)]; }
  std::size_t operator[](Holding holding) const {
    return (*this)[static_cast<std::size_t>(holding)];
  }
};

/// Changes a block's bytes, given their address.
using BlockChange = std::function<void(void* block)>;

/// The pager's record of one Storage, whose address is null while the block is away.
struct Page {
  enum class Role : std::uint8_t { undecided, stays, streams };

  Storage* storage;
  std::uint64_t id;
  std::atomic<bool> blank;  ///< its bytes mean nothing yet, so they need no copy
  bool dirty = true;        ///< the block differs from its copy, after `changes`
  bool trains = false;
  std::atomic<bool> exposed = false;  ///< someone may keep its address for good
  int pins = 0;
  std::uint64_t touched_in = 0;  ///< a `BlockUse::epoch`
  std::uint64_t left_at = 0;     ///< its key among the leaving blocks, or 0
  std::uint64_t successor = 0;   ///< the id of the weights that forward last read after these
  Role role = Role::undecided;
  Holding counted_as = Holding::weights;  ///< once its role is decided

  std::shared_ptr<Place> origin{};  ///< the model's file, for as long as the block equals it
  std::shared_ptr<WritablePlace> copy{};
  std::vector<BlockChange> changes{};  ///< what the copy lacks, in order
  std::unique_ptr<Transfer> transfer{};
  bool is_loading = false;
};

class Pager {
 public:
  /// Smaller blocks always stay. Tests lower it.
  static inline std::size_t least_bytes = std::size_t{32} << 10U;

  explicit Pager(CachingAllocator& allocator) : allocator_(&allocator) {}

  static Pager& of(CachingAllocator& allocator);

  /// The pager of the calling thread's MemoryLimit, or null.
  static inline thread_local Pager* active = nullptr;

  /// The active pager if its plan moves anything, and otherwise null.
  static Pager* streaming() { return active != nullptr && active->streams_ ? active : nullptr; }

  const CachingAllocator& allocator() const { return *allocator_; }

  /// Between these two, the pager is the calling thread's active one. Afterwards, blocks that are
  /// away stay there until they are touched.
  void begin(std::size_t process_bytes, std::shared_ptr<Tier> tier);
  void end();

  Tier& tier() const { return *tier_; }
  std::size_t process_bytes() const { return process_bytes_; }

  /// Warns, once, if the process has been above its limit.
  void warn_if_passed();
  /// Spares the user that warning, since a refusal says more.
  void note_refusal() { tolerated_peak_ = no_limit; }

  /// Reads anew how much of the process's limit goes to other things than blocks.
  void measure_overhead();
  /// Makes room now for so many bytes that the process is going to take beside its blocks.
  void expect_overhead(std::size_t bytes);
  /// Runs `work`, and returns by how much it has made the process grow.
  std::size_t growth_by(const std::function<void()>& work);
  /// The most that any reading has shown.
  std::size_t overhead() const { return overhead_; }
  /// The bytes that blocks may have in a process of that size. A share is left for gaps between
  /// them.
  static std::size_t room_in(std::size_t process_bytes, std::size_t overhead) {
    return (process_bytes - std::min(process_bytes, overhead)) / 32 * 31;
  }

  /// Of the `total` bytes of each holding, only `staying` are to stay. `window` is the room that is
  /// left for the blocks that stream.
  void set_plan(const ByHolding& total, const ByHolding& staying, std::size_t window);
  /// How many bytes ahead of their use blocks are fetched.
  std::size_t lookahead() const { return window_ / 2; }

  struct Census {
    ByHolding bytes{};  ///< in memory or away
    std::size_t in_memory = 0;
    std::size_t exposed = 0;  ///< these cannot move, and are in none of the others
  };
  Census census() const;
  std::uint64_t blocks_made() const { return blocks_made_; }
  /// The most bytes of weights that one op has read, or that were loaded as one block.
  std::size_t most_weights_at_once() const { return most_weights_at_once_; }

  struct Traffic {
    std::size_t read = 0;
    std::size_t written = 0;
    std::size_t peak = 0;  ///< the most that has been in use
  };
  const Traffic& traffic() const { return traffic_; }

  /// Whether the plan keeps this block away between its uses.
  bool streams(const Storage& storage);
  /// Starts to fetch a block that is away, if there is room. Returns whether it did.
  bool prefetch(const Storage& storage);
  /// Lets a block that streams give up its memory when that is needed, and starts to store it if it
  /// has changed. Returns whether it did start that.
  bool offload(const Storage& storage);
  /// Follows each op of a forward pass. It offloads the weights that the op has read, and
  /// prefetches those that came after them in the last pass.
  void after_forward_op();
  /// Lets go of what was prefetched for a forward pass that has ended.
  void end_forward();

  // Storage calls the following.
  Page* add(Storage& storage, bool blank);
  void remove(Page& page);
  void* touch(Page& page);
  void make_room(std::size_t bytes);
  void discard(Page& page);
  void change(Page& page, BlockChange change);
  void set_origin(Page& page, std::shared_ptr<Place> origin);
  void leave_origin(Page& page);

 private:
  static Holding holding_of(const Page& page);
  static bool is_here(const Page& page);
  static bool needs_store(const Page& page) { return page.dirty && !page.blank; }
  static bool can_evict(const Page& page);

  std::size_t read_overhead() const;
  void raise_overhead(std::size_t bytes);
  void note_weights(const Page& page);
  bool streams(Page& page);
  bool is_over_limit(std::size_t coming) const { return allocator_->in_use() + coming > limit_; }
  Page* next_to_leave() const;
  Page* victim() const;
  bool make_room_from_leaving(std::size_t bytes);
  void mark_leaving(Page& page, bool leaving);
  void start_load(Page& page);
  void start_store(Page& page);
  void finish_transfer(Page& page);
  void evict(Page& page);
  void free_block(Page& page);

  CachingAllocator* allocator_;
  mutable std::recursive_mutex mutex_;
  std::map<std::uint64_t, Page*> pages_;    // by id
  std::map<std::uint64_t, Page*> leaving_;  // in the order in which they give up their memory
  std::atomic<std::uint64_t> blocks_made_ = 0;
  std::uint64_t clock_ = 0;  // orders `leaving_`
  std::atomic<bool> was_active_ = false;

  std::shared_ptr<Tier> tier_;       // null while no limit is in scope
  const BlockUse* owner_ = nullptr;  // of the thread whose limit it is
  bool tier_failed_ = false;
  std::size_t process_bytes_ = 0;
  std::size_t tolerated_peak_ = 0;  // a higher peak of the process gets a warning
  std::size_t overhead_ = 0;
  std::size_t unmeasured_ = 0;    // the bytes that were allocated since the last reading
  std::size_t limit_ = no_limit;  // for the blocks in use
  std::size_t window_ = 0;
  bool streams_ = false;
  ByHolding total_{}, quota_{}, decided_{}, staying_{};
  std::vector<std::uint64_t> read_by_op_;  // the ids of the weights that the current op has touched
  std::vector<std::uint64_t> ahead_;       // those that were prefetched for forward
  std::uint64_t last_read_ = 0;
  std::uint64_t op_epoch_ = 0;  // of the op that has read `weights_of_op_` bytes
  std::size_t weights_of_op_ = 0;
  std::size_t most_weights_at_once_ = 0;
  Traffic traffic_;
};

/// While in scope, the block stays in memory across safe points, as a collective in flight needs.
class [[nodiscard]] PinnedBlock {
 public:
  explicit PinnedBlock(std::shared_ptr<Storage> storage);
  PinnedBlock(PinnedBlock&&) = default;
  PinnedBlock& operator=(PinnedBlock&& other) noexcept {
    std::swap(storage_, other.storage_);
    return *this;
  }
  ~PinnedBlock();

 private:
  std::shared_ptr<Storage> storage_;
};

using Blocks = std::vector<const Storage*>;

/// Calls `work(first, end)` for runs of the items from 0 to `count`. That is one run for all,
/// unless blocks are streaming. Then it is one for each item, whose blocks, which `list` adds to
/// its argument, are prefetched before it and offloaded after it.
void for_streamed_runs(std::size_t count, const std::function<void(std::size_t, Blocks&)>& list,
                       const std::function<void(std::size_t first, std::size_t end)>& work);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/core/pager.ipp"
#endif
