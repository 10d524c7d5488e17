// The budget of one thread. It follows the ops that forward records, admits or refuses each
// allocation, and starts a BudgetedBackward for each backward pass.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <ranges>
#include <set>
#include <vector>

#include "retape/autograd/budget/budgeted_backward.hpp"
#include "retape/autograd/diagnostics/trace.hpp"

namespace retape::detail::budget {

/// Nested MemoryBudgets share one enforcer, which keeps to the least of their limits.
class BudgetEnforcer : Budget, public std::enable_shared_from_this<BudgetEnforcer> {
 public:
  static std::shared_ptr<BudgetEnforcer> of_thread() {
    if (current_budget() == nullptr) return std::make_shared<BudgetEnforcer>();
    return static_cast<BudgetEnforcer*>(current_budget())->shared_from_this();
  }

  BudgetEnforcer() {
    limit = [this] { return state_->limit; };
    admit = [this](CachingAllocator& allocator, std::size_t bytes) {
      admit_bytes(allocator, bytes);
    };
    on_record = [this](const std::shared_ptr<Entry>& entry) { track(entry); };
    fit = [this](BackwardPlan& plan) { return supervise(plan); };
    allocation_guard = this;
  }
  BudgetEnforcer(const BudgetEnforcer&) = delete;
  BudgetEnforcer& operator=(const BudgetEnforcer&) = delete;
  ~BudgetEnforcer() {
    if (allocation_guard == this) allocation_guard = nullptr;
  }

  void add_limit(std::size_t bytes) {
    limits_.insert(bytes);
    state_->limit = *limits_.begin();
    devices_.clear();
  }

  void remove_limit(std::size_t bytes) {
    limits_.erase(limits_.find(bytes));
    if (!limits_.empty()) state_->limit = *limits_.begin();
  }

  MemoryReport report() const { return state_->log.report(); }

 private:
  void admit_bytes(CachingAllocator& allocator, std::size_t bytes) {
    if (std::ranges::find(devices_, &allocator) == devices_.end()) {
      devices_.push_back(&allocator);
      allocator.begin_budget(state_->limit);
    }
    if (bytes == 0) return;
    const auto wanted = [&] { return allocator.thread_bytes() + bytes; };
    BudgetedBackward* const backward = state_->backward;
    if (backward != nullptr && backward->admit(allocator, wanted()))
      return state_->log.reach(wanted());
    if (wanted() > state_->limit) make_room(allocator, bytes);
    if (backward == nullptr && (device_ == nullptr || device_ == &allocator)) {
      state_->log.reach(wanted());
    }
  }

  void track(const std::shared_ptr<Entry>& entry) {
    BudgetState& state = *state_;
    if (!state.tape.forward_under_way()) {
      state.prefix = 0;
      state.log.begin_forward();
    }
    state.prefix = hash_combine(state.prefix, hash_of(*entry));
    state.plan_cache.advise(*entry, state.prefix, state_->limit);
    state.tape.follow_advice(entry);
    state.tape.add({entry, state.prefix});
    device_ = &entry->outputs.front().type->allocator();
    state.log.end_op(StepLog::Pass::forward, *entry, device_->thread_bytes());
  }

  std::unique_ptr<BackwardSupervisor> supervise(BackwardPlan& plan) const {
    if (plan.graph.leaves().empty()) return nullptr;  // a rank that has nothing to differentiate
    const TracedOp event("budget", "schedule");
    state_->tape.begin_backward();
    if (!plan.retain_graph) state_->tape.detach_branches_of(plan.graph);
    const auto pass = std::make_shared<BudgetedBackward>(state_, plan, main_device(plan.graph));
    return std::make_unique<BackwardSupervisor>(BackwardSupervisor{
        .tentative = pass->tentative(),
        .before_step = [pass](BackwardPlan& current) { pass->before_step(current); },
        .after_step = [pass](const BackwardPlan& current) { pass->after_step(current); },
        .finish = [pass] { pass->finish(); }});
  }

  /// The device that has most of the graph's bytes, and that the pass is planned for. On any other
  /// device, the budget only drops values during forward, and refuses what does not fit.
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
    while (allocator.thread_bytes() + bytes > state_->limit) {
      if (state_->backward == nullptr && state_->tape.drop_one(allocator)) continue;
      const std::string_view op = AllocatingFor::op();
      const std::size_t held = allocator.thread_bytes();
      throw_budget_error(
          {op.empty() ? join("a tensor of ", readable_bytes(bytes))
                      : join("op '", op, "' ", current_origin().description()),
           held + bytes, state_->limit,
           join(readable_bytes(held),
                " of that is in tensors that the program holds, or that cannot be recomputed")});
    }
  }

  std::shared_ptr<BudgetState> state_ = std::make_shared<BudgetState>();
  std::multiset<std::size_t> limits_;
  std::vector<const CachingAllocator*> devices_;  // those whose caches were told the limit
  const CachingAllocator* device_ = nullptr;      // where the latest op ran
};

}  // namespace retape::detail::budget
