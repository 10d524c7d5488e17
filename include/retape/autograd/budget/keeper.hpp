// A thread's budget: it follows forward, admits allocations, and has each sweep planned.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <ranges>
#include <set>
#include <vector>

#include "retape/autograd/budget/budgeted_sweep.hpp"
#include "retape/autograd/trace.hpp"

namespace retape::detail::budget {

/// Nested MemoryBudgets share one, which keeps to the least of their limits.
/// It is a template so that only a program that makes one compiles it: GCC compiles every override
/// that it sees, in case it can turn a virtual call into a direct one.
template <class Deferred = void>
class Keeper final : public Budget, public std::enable_shared_from_this<Keeper<Deferred>> {
 public:
  static std::shared_ptr<Keeper> of_thread() {
    if (current_budget() != nullptr)
      return static_cast<Keeper*>(current_budget())->shared_from_this();
    return std::make_shared<Keeper>();
  }

  Keeper() { allocation_guard = this; }
  ~Keeper() override {
    if (allocation_guard == this) allocation_guard = nullptr;
  }

  void add_limit(std::size_t bytes) {
    limits_.insert(bytes);
    ledger_->limit = *limits_.begin();
    devices_.clear();
  }

  void remove_limit(std::size_t bytes) {
    limits_.erase(limits_.find(bytes));
    if (!limits_.empty()) ledger_->limit = *limits_.begin();
  }

  std::size_t limit() const override { return ledger_->limit; }
  MemoryReport report() const { return ledger_->log.report(); }

  void admit(CachingAllocator& allocator, std::size_t bytes) override {
    if (std::ranges::find(devices_, &allocator) == devices_.end()) {
      devices_.push_back(&allocator);
      allocator.begin_budget(limit());
    }
    if (bytes == 0) return;
    const auto wanted = [&] { return allocator.thread_bytes() + bytes; };
    BudgetedSweep<Deferred>* const sweep = ledger_->sweep;
    if (sweep != nullptr && sweep->admit(allocator, wanted())) return ledger_->log.reach(wanted());
    if (wanted() > limit()) make_room(allocator, bytes);
    if (sweep == nullptr && (device_ == nullptr || device_ == &allocator)) {
      ledger_->log.reach(wanted());
    }
  }

  void note(const std::shared_ptr<Entry>& entry) override {
    Ledger& ledger = *ledger_;
    if (!ledger.tape.forward_under_way()) {
      ledger.prefix = 0;
      ledger.log.begin_forward();
    }
    ledger.prefix = mixed(ledger.prefix, digest_of(*entry));
    ledger.lessons.advise(*entry, ledger.prefix, limit());
    ledger.tape.follow_advice(entry);
    ledger.tape.add({entry, ledger.prefix});
    device_ = &entry->outputs.front().type->allocator();
    ledger.log.end_op(StepLog::Pass::forward, *entry, device_->thread_bytes());
  }

  std::unique_ptr<SweepSupervisor> fit(SweepPlan& plan, bool retain_graph) override {
    if (plan.graph.leaves().empty()) return nullptr;  // an idle rank
    const TracedOp event("budget", "schedule");
    ledger_->tape.begin_sweep();
    if (!retain_graph) ledger_->tape.detach_branches_of(plan.graph);
    return std::make_unique<BudgetedSweep<Deferred>>(ledger_, plan, main_device(plan.graph));
  }

 private:
  /// The one with the most bytes. On any other, the budget holds by eviction and refusal alone.
  static CachingAllocator& main_device(const Graph& graph) {
    std::vector<std::pair<CachingAllocator*, std::size_t>> totals{
        {&graph.leaves().front()->gradient.type().allocator(), 0}};
    for (const std::shared_ptr<Entry>& entry : graph.entries()) {
      for (const Value& value : entry->outputs) {
        CachingAllocator* device = &value.type->allocator();
        auto total = std::ranges::find_if(totals, [&](const auto& t) { return t.first == device; });
        if (total == totals.end()) total = totals.insert(total, {device, 0});
        total->second += value.bytes();
      }
    }
    return *std::ranges::max(totals, {}, [](const auto& total) { return total.second; }).first;
  }

  void make_room(const CachingAllocator& allocator, std::size_t bytes) const {
    const Traced event("eviction", "schedule");
    while (allocator.thread_bytes() + bytes > limit()) {
      if (ledger_->sweep == nullptr && ledger_->tape.drop_one(allocator)) continue;
      const std::string_view op = AllocatingFor::op();
      const std::size_t held = allocator.thread_bytes();
      refuse({op.empty() ? join("a tensor of ", readable_bytes(bytes))
                         : join("op '", op, "' ", current_origin().description()),
              held + bytes, limit(),
              join(readable_bytes(held),
                   " of that is in tensors that the program holds, or that cannot be recomputed")});
    }
  }

  std::shared_ptr<Ledger> ledger_ = std::make_shared<Ledger>();
  std::multiset<std::size_t> limits_;
  std::vector<const CachingAllocator*> devices_;  // whose caches know of the limit
  const CachingAllocator* device_ = nullptr;      // of the latest op
};

}  // namespace retape::detail::budget
