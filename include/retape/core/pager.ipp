#pragma once

#include <algorithm>
#include <tuple>
#include <utility>

#include "retape/core/pager.hpp"
#include "retape/core/storage.hpp"
#include "retape/core/task_thread.hpp"

namespace retape::detail {

RETAPE_INLINE Pager& Pager::of(CachingAllocator& allocator) {
  static std::mutex making;
  const std::scoped_lock lock(making);
  if (!allocator.pager) allocator.pager = std::make_shared<Pager>(allocator);
  return *allocator.pager;
}

RETAPE_INLINE void Pager::begin(std::size_t process_bytes, std::shared_ptr<Tier> tier) {
  const std::scoped_lock lock(mutex_);
  require(!tier_ && active == nullptr, "MemoryLimit",
          "another one is in scope, and a process has one at a time");
  tier_ = std::move(tier);
  tier_failed_ = false;
  traffic_ = {};
  active = this;
  owner_ = &block_use;
  was_active_ = true;
  process_bytes_ = process_bytes;
  tolerated_peak_ = std::max(process_bytes, tier_->process_peak());
  overhead_ = most_weights_at_once_ = 0;
  set_plan({}, {}, process_bytes / 8);
  streams_ = true;  // until a plan shows that everything fits
  for (const auto& [id, page] : pages_) {
    page->touched_in = 0;
    if (page->blank && is_here(*page) && can_evict(*page)) free_block(*page);
  }
  measure_overhead();
}

RETAPE_INLINE void Pager::end() {
  const std::scoped_lock lock(mutex_);
  warn_if_passed();
  tier_ = nullptr;
  limit_ = no_limit;
  allocator_->set_bound(no_limit);
  active = nullptr;
  read_by_op_.clear();
}

RETAPE_INLINE void Pager::measure_overhead() {
  const std::scoped_lock lock(mutex_);
  std::size_t overhead = read_overhead();
  if (overhead > overhead_ + 4_MiB) {  // the heap may be keeping pages that nobody uses
    allocator_->empty_cache();
    overhead = read_overhead();
  }
  unmeasured_ = 0;
  raise_overhead(overhead);
}

RETAPE_INLINE void Pager::expect_overhead(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  raise_overhead(read_overhead() + bytes);
  make_room(0);
  raise_overhead(0);  // the cache gives up what was evicted
}

/// Once there is a plan, the work can use the activations' room. Before, it gets an eighth of the
/// limit.
RETAPE_INLINE std::size_t Pager::growth_by(const std::function<void()>& work) {
  if (total_ == ByHolding{}) make_room(process_bytes_ / 8);
  allocator_->empty_cache();
  const std::size_t before = read_overhead() + allocator_->in_use();
  work();
  const std::size_t after = read_overhead() + allocator_->in_use();
  return after - std::min(after, before);
}

RETAPE_INLINE std::size_t Pager::read_overhead() const {
  return tier_->overhead(allocator_->in_use() + allocator_->stats().cached_bytes);
}

RETAPE_INLINE void Pager::raise_overhead(std::size_t bytes) {
  overhead_ = std::max(overhead_, bytes);
  limit_ = room_in(process_bytes_, overhead_);
  allocator_->set_bound(process_bytes_ - std::min(process_bytes_, overhead_));
}

/// An error would cost a run that has survived its peak.
RETAPE_INLINE void Pager::warn_if_passed() {
  const std::size_t peak = tier_->process_peak();
  if (peak <= tolerated_peak_) return;
  tolerated_peak_ = no_limit;
  print_warning(join("MemoryLimit: the process has reached ", readable_bytes(peak),
                     ", above its limit of ", readable_bytes(process_bytes_),
                     ", through memory that could be neither foreseen nor offloaded"));
}

RETAPE_INLINE void Pager::set_plan(const ByHolding& total, const ByHolding& staying,
                                   std::size_t window) {
  const std::scoped_lock lock(mutex_);
  total_ = total;
  quota_ = staying;
  decided_ = staying_ = {};
  window_ = window;
  streams_ = total != staying;
  for (const auto& [id, page] : pages_) page->role = Page::Role::undecided;
  for (const auto& [id, page] : pages_) {
    if (!streams(*page)) {
      mark_leaving(*page, false);
    } else if (is_here(*page) && !needs_store(*page)) {
      mark_leaving(*page, true);
    }
  }
}

RETAPE_INLINE Pager::Census Pager::census() const {
  const std::scoped_lock lock(mutex_);
  Census census;
  for (const auto& [id, page] : pages_) {
    const std::size_t bytes = page->storage->bytes();
    (page->exposed ? census.exposed : census.bytes[holding_of(*page)]) += bytes;
    if (is_here(*page) && !page->exposed) census.in_memory += bytes;
  }
  return census;
}

RETAPE_INLINE Holding Pager::holding_of(const Page& page) {
  const MemoryKind kind = page.storage->claim_.kind;
  if (kind == MemoryKind::gradient) return Holding::gradients;
  if (kind == MemoryKind::optimizer) return Holding::state;
  if (kind == MemoryKind::saved) return Holding::saved;
  return page.trains ? Holding::weights : page.origin ? Holding::frozen : Holding::fixed;
}

/// The blocks that stay are spread evenly among the others, which keeps the tier busy throughout.
RETAPE_INLINE bool Pager::streams(Page& page) {
  if (page.role == Page::Role::undecided) {
    const Holding holding = page.counted_as = holding_of(page);
    const std::size_t bytes = page.storage->bytes();
    decided_[holding] += bytes;
    const double share = static_cast<double>(quota_[holding]) /
                         static_cast<double>(std::max<std::size_t>(total_[holding], 1));
    const bool is_due = static_cast<double>(staying_[holding]) + static_cast<double>(bytes) / 2 <=
                        share * static_cast<double>(decided_[holding]);
    const bool stays =
        holding != Holding::saved && (quota_[holding] >= total_[holding] ||
                                      (is_due && staying_[holding] + bytes <= quota_[holding]));
    page.role = stays ? Page::Role::stays : Page::Role::streams;
    if (stays) staying_[holding] += bytes;
  }
  return page.role == Page::Role::streams && !page.exposed;
}

RETAPE_INLINE bool Pager::streams(const Storage& storage) {
  const std::scoped_lock lock(mutex_);
  return storage.page() != nullptr && storage.allocator_ == allocator_ && streams(*storage.page());
}

RETAPE_INLINE bool Pager::prefetch(const Storage& storage) {
  const std::scoped_lock lock(mutex_);
  Page* const page = storage.page();
  if (page == nullptr || storage.allocator_ != allocator_) return false;
  mark_leaving(*page, false);
  if (is_here(*page) || page->blank || !make_room_from_leaving(storage.bytes())) return false;
  start_load(*page);
  return true;
}

RETAPE_INLINE bool Pager::offload(const Storage& storage) {
  const std::scoped_lock lock(mutex_);
  if (!streams(storage) || !is_here(*storage.page()) || !can_evict(*storage.page())) return false;
  Page& page = *storage.page();
  mark_leaving(page, true);
  if (!needs_store(page) || tier_failed_) return false;
  start_store(page);
  return true;
}

RETAPE_INLINE void Pager::after_forward_op() {
  const std::scoped_lock lock(mutex_);
  const auto find = [&](std::uint64_t id) {
    const auto found = pages_.find(id);
    return found != pages_.end() ? found->second : nullptr;
  };
  if (read_by_op_.empty()) return;
  for (const std::uint64_t id : std::exchange(read_by_op_, {})) {
    if (id == last_read_ || find(id) == nullptr) continue;
    if (Page* last = find(last_read_)) last->successor = id;
    last_read_ = id;
    offload(*find(id)->storage);
  }
  if (!streams_) return;
  const std::vector<std::uint64_t> earlier = std::exchange(ahead_, {});
  constexpr std::size_t most_blocks = 64;
  const Page* page = find(last_read_);
  for (std::size_t bytes = 0;
       page != nullptr && bytes < lookahead() && ahead_.size() < most_blocks;) {
    // In the first pass, weights are likely to be read in the order in which they were made.
    const auto next =
        page->successor != 0 ? pages_.find(page->successor) : pages_.upper_bound(page->id);
    if (next == pages_.end() || next->second->storage->claim_.kind != MemoryKind::parameter) break;
    page = next->second;
    ahead_.push_back(page->id);
    if (streams(*next->second)) bytes += page->storage->bytes();
    prefetch(*page->storage);
  }
  for (const std::uint64_t id : earlier) {
    if (find(id) != nullptr && std::ranges::count(ahead_, id) == 0) offload(*find(id)->storage);
  }
}

RETAPE_INLINE void Pager::end_forward() {
  const std::scoped_lock lock(mutex_);
  read_by_op_.clear();
  for (const std::uint64_t id : std::exchange(ahead_, {})) {
    if (const auto found = pages_.find(id); found != pages_.end()) offload(*found->second->storage);
  }
}

RETAPE_INLINE Page* Pager::add(Storage& storage, bool blank) {
  const std::scoped_lock lock(mutex_);
  auto* const page = new Page{.storage = &storage, .id = ++blocks_made_, .blank = blank};
  if (!blank && storage.claim_.kind != MemoryKind::saved) page->touched_in = block_use.epoch;
  return pages_[page->id] = page;
}

RETAPE_INLINE void Pager::remove(Page& page) {
  const std::scoped_lock lock(mutex_);
  try {
    if (page.transfer) page.transfer->wait();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): nobody needs these bytes any more
  }
  mark_leaving(page, false);
  if (page.role != Page::Role::undecided) decided_[page.counted_as] -= page.storage->bytes();
  if (page.role == Page::Role::stays) staying_[page.counted_as] -= page.storage->bytes();
  pages_.erase(page.id);
  delete &page;
}

RETAPE_INLINE void* Pager::touch(Page& page) {
  if (!was_active_.load(std::memory_order_relaxed)) {
    page.blank.store(false, std::memory_order_relaxed);
    return page.storage->data_;
  }
  const std::scoped_lock lock(mutex_);
  const MemoryKind kind = page.storage->claim_.kind;
  if (active == this) {
    if (kind == MemoryKind::parameter && block_use.writes == Writes::no_inputs &&
        page.touched_in != block_use.epoch) {
      read_by_op_.push_back(page.id);
    }
    if (kind == MemoryKind::parameter) note_weights(page);
    page.touched_in = block_use.epoch;
  } else if (tier_ && task_thread >= 0) {
    page.touched_in = owner_->epoch;
  } else if (tier_) {
    page.exposed = true;  // another thread has no safe points that the pager could see
  }
  mark_leaving(page, false);
  if (!is_here(page)) {
    if (active == this) make_room(page.storage->bytes());
    start_load(page);
  }
  finish_transfer(page);
  const bool is_input = kind == MemoryKind::parameter || kind == MemoryKind::saved;
  const bool may_write =
      block_use.writes == Writes::anything || (block_use.writes == Writes::no_inputs && !is_input);
  if (page.blank.exchange(false) || (may_write && !page.origin)) page.dirty = true;
  return page.storage->data_;
}

RETAPE_INLINE void Pager::note_weights(const Page& page) {
  const std::size_t bytes = page.storage->bytes();
  if (std::exchange(op_epoch_, block_use.epoch) != block_use.epoch) weights_of_op_ = 0;
  if (block_use.writes == Writes::no_inputs && page.touched_in != block_use.epoch)
    weights_of_op_ += bytes;
  most_weights_at_once_ = std::max({most_weights_at_once_, weights_of_op_, bytes});
}

RETAPE_INLINE bool Pager::is_here(const Page& page) { return page.storage->data_ != nullptr; }

RETAPE_INLINE bool Pager::can_evict(const Page& page) {
  return !page.exposed && page.pins == 0 && page.touched_in != block_use.epoch;
}

RETAPE_INLINE Page* Pager::next_to_leave() const {
  for (const auto& [at, page] : leaving_) {
    if (can_evict(*page) && !(tier_failed_ && needs_store(*page))) return page;
  }
  return nullptr;
}

/// Prefers what was not meant to stay, then what needs no write, and then what is needed latest.
RETAPE_INLINE Page* Pager::victim() const {
  const auto order = [](const Page& page) {
    return std::tuple(page.is_loading, page.role == Page::Role::stays, needs_store(page),
                      page.trains, ~page.touched_in);
  };
  Page* best = nullptr;
  for (const auto& [id, page] : pages_) {
    if (!is_here(*page) || !can_evict(*page) || (tier_failed_ && needs_store(*page))) continue;
    if (best == nullptr || order(*page) < order(*best)) best = page;
  }
  return best;
}

RETAPE_INLINE bool Pager::make_room_from_leaving(std::size_t bytes) {
  while (is_over_limit(bytes)) {
    Page* const page = next_to_leave();
    if (page == nullptr) return false;
    evict(*page);
  }
  // A few more evictions are cheaper than mapping new pages in place of gaps that are too small.
  for (std::size_t freed = 0; freed < 4 * bytes && !allocator_->has_room_for(bytes);) {
    Page* const page = next_to_leave();
    if (page == nullptr || needs_store(*page) || (page->transfer && !page->transfer->has_ended()))
      break;
    freed += page->storage->bytes();
    evict(*page);
  }
  traffic_.peak = std::max(traffic_.peak, allocator_->in_use() + bytes);
  return true;
}

/// If nothing more can go, the allocation passes the limit. The plan has refused that beforehand
/// for all that it knows of, and failing here, as in a save, would lose the run.
RETAPE_INLINE void Pager::make_room(std::size_t bytes) {
  const std::scoped_lock lock(mutex_);
  unmeasured_ += bytes;
  if (unmeasured_ > process_bytes_ / 16) measure_overhead();
  while (!make_room_from_leaving(bytes)) {
    Page* const page = victim();
    if (page == nullptr) break;
    evict(*page);
  }
  traffic_.peak = std::max(traffic_.peak, allocator_->in_use() + bytes);
}

RETAPE_INLINE void Pager::discard(Page& page) {
  const std::scoped_lock lock(mutex_);
  if (page.exposed) return;
  finish_transfer(page);
  page.blank = true;
  page.changes.clear();
  if (active == this) offload(*page.storage);
}

RETAPE_INLINE void Pager::change(Page& page, BlockChange change) {
  const std::scoped_lock lock(mutex_);
  if (is_here(page)) {
    finish_transfer(page);
    page.touched_in = block_use.epoch;
    change(page.storage->data_);
  }
  if (!page.dirty) page.changes.push_back(std::move(change));
}

RETAPE_INLINE void Pager::set_origin(Page& page, std::shared_ptr<Place> origin) {
  const std::scoped_lock lock(mutex_);
  page.origin = std::move(origin);
  page.copy = nullptr;
  page.dirty = false;
}

RETAPE_INLINE void Pager::leave_origin(Page& page) {
  const std::scoped_lock lock(mutex_);
  touch(page);
  page.origin = nullptr;
  page.dirty = true;
}

RETAPE_INLINE void Pager::mark_leaving(Page& page, bool leaving) {
  if (leaving == (page.left_at != 0)) return;
  if (leaving) {
    leaving_[page.left_at = ++clock_] = &page;
  } else {
    leaving_.erase(std::exchange(page.left_at, 0));
  }
}

RETAPE_INLINE void Pager::start_load(Page& page) {
  Storage& storage = *page.storage;
  storage.data_ = allocator_->allocate(storage.claim_, no_limit);
  if (page.blank) return;
  try {
    page.transfer = (page.origin ? *page.origin : *page.copy).load(storage.data_);
  } catch (...) {
    free_block(page);
    throw;
  }
  page.is_loading = true;
  traffic_.read += storage.bytes();
}

RETAPE_INLINE void Pager::start_store(Page& page) {
  try {
    if (!page.copy) page.copy = tier_->place_for(page.storage->bytes());
    page.transfer = page.copy->store(page.storage->data_);
  } catch (const Error&) {
    tier_failed_ = true;
    throw;
  }
  page.dirty = false;
  page.changes.clear();
  traffic_.written += page.storage->bytes();
}

/// After a failed store, the block is still here and nothing more is stored, so that a save can
/// follow. After a failed load, it is away again.
RETAPE_INLINE void Pager::finish_transfer(Page& page) {
  if (!page.transfer) return;
  const bool loaded = std::exchange(page.is_loading, false);
  try {
    std::exchange(page.transfer, nullptr)->wait();
  } catch (const Error&) {
    if (loaded) {
      free_block(page);
    } else {
      page.dirty = tier_failed_ = true;
    }
    throw;
  }
  if (!loaded || page.changes.empty()) return;
  ++page.pins;  // a change may allocate
  for (const BlockChange& change : page.changes) change(page.storage->data_);
  --page.pins;
}

RETAPE_INLINE void Pager::evict(Page& page) {
  if (page.is_loading) {  // nobody has seen it, so it needs no changes
    page.is_loading = false;
    const std::unique_ptr<Transfer> load = std::move(page.transfer);
    try {
      load->wait();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next load reports it
    }
  }
  finish_transfer(page);
  if (needs_store(page)) {
    start_store(page);
    finish_transfer(page);
  }
  free_block(page);
}

RETAPE_INLINE void Pager::free_block(Page& page) {
  mark_leaving(page, false);
  allocator_->free(std::exchange(page.storage->data_, nullptr), page.storage->claim_);
}

RETAPE_INLINE PinnedBlock::PinnedBlock(std::shared_ptr<Storage> storage)
    : storage_(std::move(storage)) {
  if (storage_ && storage_->page() != nullptr) ++storage_->page()->pins;
}

RETAPE_INLINE PinnedBlock::~PinnedBlock() {
  if (storage_ && storage_->page() != nullptr) --storage_->page()->pins;
}

RETAPE_INLINE void for_streamed_runs(
    std::size_t count, const std::function<void(std::size_t, Blocks&)>& list,
    const std::function<void(std::size_t first, std::size_t end)>& work) {
  Pager* const pager = Pager::streaming();
  if (pager == nullptr) return work(0, count);
  const auto blocks_of = [&](std::size_t item) {
    Blocks blocks;
    list(item, blocks);
    std::erase(blocks, nullptr);
    return blocks;
  };
  std::vector<std::size_t> bytes_before{0};  // by item: the bytes that stream in the earlier ones
  for (std::size_t item = 0, fetched = 0; item < count; ++item) {
    safe_point();
    for (; fetched < count && (fetched <= item + 1 ||
                               bytes_before[fetched] - bytes_before[item + 1] < pager->lookahead());
         ++fetched) {
      bytes_before.push_back(bytes_before.back());
      for (const Storage* block : blocks_of(fetched)) {
        if (pager->streams(*block)) bytes_before.back() += block->bytes();
        pager->prefetch(*block);
      }
    }
    work(item, item + 1);
    safe_point();
    const Blocks next = item + 1 < count ? blocks_of(item + 1) : Blocks();
    for (const Storage* block : blocks_of(item)) {
      if (std::ranges::count(next, block) == 0) pager->offload(*block);
    }
  }
}

}  // namespace retape::detail
