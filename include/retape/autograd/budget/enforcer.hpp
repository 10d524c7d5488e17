// The budget of one thread. It follows the ops that forward records, admits or refuses each
// allocation, and starts a BudgetedBackward for each backward pass.
#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <memory>
#include <optional>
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
    on_restore = [this](const Entry& entry) { state_->tape.note_restored(entry); };
    fit = [this](BackwardPlan& plan) { return supervise(plan); };
    settle = [this] { refuse_overdraft(); };
    allocation_guard = this;
  }
  BudgetEnforcer(const BudgetEnforcer&) = delete;
  BudgetEnforcer& operator=(const BudgetEnforcer&) = delete;
  ~BudgetEnforcer() {
    if (allocation_guard == this) allocation_guard = nullptr;
  }

  void add_limit(std::size_t bytes) {
    limits_.insert(bytes);
    state_->own_limit = *limits_.begin();
    state_->update_limit();
    devices_.clear();
  }

  void remove_limit(std::size_t bytes) {
    limits_.erase(limits_.find(bytes));
    state_->own_limit = limits_.empty() ? no_limit : *limits_.begin();
    state_->update_limit();
    if (overdraft_ && !state_->planner && std::uncaught_exceptions() == 0) {
      print_warning(join("MemoryBudget: a forward pass took ", readable_bytes(overdraft_->needed),
                         ", above the budget of ", readable_bytes(overdraft_->limit),
                         ", and no backward pass followed that could refuse it"));
    }
    overdraft_.reset();
  }

  /// A null planner ends the thread's MemoryLimit.
  void set_planner(std::unique_ptr<LimitPlanner> planner) {
    state_->planner = std::move(planner);
    state_->update_limit();
    overdraft_.reset();
  }

  std::optional<MemoryPlan> plan() const {
    return state_->planner ? state_->planner->description() : std::nullopt;
  }

  MemoryReport report() const {
    MemoryReport report = state_->log.report();
    report.plan = plan();
    return report;
  }

 private:
  void admit_bytes(CachingAllocator& allocator, std::size_t bytes) {
    const LimitPlanner* const planner = state_->planner.get();
    const bool is_limited = planner != nullptr && &planner->device() == &allocator;
    if (planner != nullptr && !is_limited && limits_.empty()) return;
    if (!is_limited && std::ranges::find(devices_, &allocator) == devices_.end()) {
      devices_.push_back(&allocator);
      allocator.begin_budget(state_->limit);
    }
    if (bytes == 0) return;
    if (is_limited) {
      state_->planner->follow_blocks();
      state_->update_limit();
    }
    if (overdraft_ && !may_overdraw()) state_->refuse(std::exchange(overdraft_, {}).value());
    const auto wanted = [&] { return allocator.thread_bytes() + bytes; };
    BudgetedBackward* const backward = state_->backward;
    if (backward != nullptr && backward->admit(allocator, wanted()))
      return state_->log.reach(wanted());
    if (wanted() > limit_on(allocator)) make_room(allocator, bytes);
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
    if (!offloads()) state.plan_cache.advise(*entry, state.prefix, state_->limit);
    state.tape.follow_advice(entry);
    state.tape.add({entry, state.prefix});
    offload_saved_values();
    device_ = &entry->outputs.front().type->allocator();
    state.log.end_op(StepLog::Pass::forward, *entry, device_->thread_bytes());
  }

  bool offloads() const { return state_->planner && state_->planner->offload_above() != no_limit; }

  void offload_saved_values() const {
    if (!offloads()) return;
    const LimitPlanner& planner = *state_->planner;
    while (planner.device().thread_bytes() > planner.offload_above() &&
           state_->tape.offload_one(*Pager::active)) {
    }
  }

  /// A MemoryLimit is for one device, and a MemoryBudget for each.
  std::size_t limit_on(const CachingAllocator& allocator) const {
    return state_->planner && &state_->planner->device() != &allocator ? state_->own_limit
                                                                       : state_->limit;
  }

  /// Only a whole forward pass shows how much is enough. So the first one goes on past a limit that
  /// it cannot keep, in as little memory as it can, and its backward pass refuses.
  bool may_overdraw() const {
    return !has_run_backward_ && state_->backward == nullptr &&
           (refusal_waits || state_->tape.forward_under_way());
  }

  /// Lets a MemoryLimit plan for this pass, and refuses a pass that has overdrawn.
  void review(const BackwardPlan& plan, CachingAllocator& device) {
    LimitPlanner* const planner =
        state_->planner && &state_->planner->device() == &device ? state_->planner.get() : nullptr;
    std::optional<BudgetShortage> shortage = std::exchange(overdraft_, {});
    if (!shortage && (planner == nullptr || !planner->needs_plan(plan.graph))) return;
    const std::vector<Footprint> footprints = rehearse(plan, device);
    const BackwardModel model(plan, state_->tape, footprints, device, state_->limit);
    if (planner != nullptr) {
      planner->survey(plan, model, footprints);
      if (!shortage && !planner->fits(std::min(planner->least_activations(), state_->own_limit))) {
        shortage = {"the step", std::min(planner->least_activations(), state_->own_limit),
                    state_->limit, ""};
      }
    }
    if (!shortage) {
      planner->plan(plan.graph, model, state_->own_limit);
      return state_->update_limit();
    }
    std::size_t enough = limit_that_suffices(model.problem, model.start(shortage->needed)).first;
    if (planner != nullptr) enough = std::max(enough, planner->least_activations());
    if (enough > shortage->needed) {
      shortage->reason = join(shortage->subject, " takes ", readable_bytes(shortage->needed),
                              " in forward, and the backward pass more");
      shortage->subject = "the step";
      shortage->needed = enough;
    }
    state_->refuse(*shortage, true);
  }

  void refuse_overdraft() {
    if (overdraft_) state_->refuse(std::exchange(overdraft_, {}).value(), true);
  }

  std::unique_ptr<BackwardSupervisor> supervise(BackwardPlan& plan) {
    if (plan.graph.leaves().empty()) {  // a rank that has nothing to differentiate
      if (overdraft_) state_->refuse(std::exchange(overdraft_, {}).value());
      return nullptr;
    }
    const TracedOp event("budget", "schedule");
    state_->tape.begin_backward();
    if (!plan.retain_graph) state_->tape.detach_branches_of(plan.graph);
    CachingAllocator& device = main_device(plan.graph);
    review(plan, device);
    if (limit_on(device) != state_->limit && limits_.empty()) return nullptr;
    offload_saved_values();
    const auto pass = std::make_shared<BudgetedBackward>(state_, plan, device);
    has_run_backward_ = true;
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

  void make_room(const CachingAllocator& allocator, std::size_t bytes) {
    const Traced event("eviction", "schedule");
    const bool of_planner = state_->planner && &state_->planner->device() == &allocator;
    while (allocator.thread_bytes() + bytes > limit_on(allocator)) {
      if (of_planner && offloads() && state_->tape.offload_one(*Pager::active)) continue;
      if (state_->backward == nullptr && state_->tape.drop_one(allocator)) continue;
      const std::size_t held = allocator.thread_bytes();
      if (of_planner && state_->grow(held + bytes)) return;
      const std::string_view op = AllocatingFor::op();
      BudgetShortage shortage{
          op.empty() ? join("a tensor of ", readable_bytes(bytes))
                     : join("op '", op, "' ", current_origin().description()),
          held + bytes, state_->limit,
          join(readable_bytes(held),
               " of that is in tensors that the program holds, or that cannot be recomputed")};
      if (!may_overdraw()) state_->refuse(shortage);
      if (!overdraft_ || overdraft_->needed < shortage.needed) overdraft_ = std::move(shortage);
      return;
    }
  }

  std::shared_ptr<BudgetState> state_ = std::make_shared<BudgetState>();
  std::multiset<std::size_t> limits_;
  std::vector<const CachingAllocator*> devices_;  // those whose caches were told the limit
  std::optional<BudgetShortage> overdraft_;       // the worst of the first forward pass
  bool has_run_backward_ = false;
  const CachingAllocator* device_ = nullptr;  // where the latest op ran
};

}  // namespace retape::detail::budget
