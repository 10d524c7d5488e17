// Keeps the plans of recent training steps. Forward cannot know which values backward will need
// most. But when it begins as an earlier step did, that step's tape predicts the rest, and the
// planner can also choose which values forward keeps.
//
// An op's prefix is a hash of all ops that forward has recorded up to and including it.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "retape/autograd/budget/hash.hpp"
#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/autograd/planner/search.hpp"

namespace retape::detail::budget {

/// Identifies a tape in the cache. The hash leaves out the bytes that no plan can drop, since those
/// vary with what else the program has in memory.
inline std::uint64_t hash_of(const PlanningProblem& problem) {
  std::uint64_t hash = 0;
  for (const CostGraph::Value& value : problem.graph.values) {
    hash = hash_combine(hash_combine(hash, value.producer), value.bytes);
  }
  for (const CostGraph::Use& use : problem.graph.uses) {
    hash = hash_combine(hash_combine(hash, use.value), use.op);
  }
  for (const Demand& demand : problem.demands)
    hash = hash_combine(hash_combine(hash, demand.op), demand.reads);
  for (const Id read : problem.reads) hash = hash_combine(hash, read);
  return hash;
}

/// The plans for one tape, and the values that forward should keep for the best of them.
class CachedPlan {
 public:
  /// `ideal` is how backward would start if forward had kept everything.
  CachedPlan(std::uint64_t hash, PlanningProblem problem, Start ideal, RecomputePlan plan)
      : hash_(hash),
        problem_(std::move(problem)),
        ideal_(std::move(ideal)),
        plans_{std::move(plan)} {}

  std::uint64_t hash() const { return hash_; }
  /// The best plan comes first, and then the one that last ran instead of it.
  const std::vector<RecomputePlan>& plans() const { return plans_; }

  void add_second_best(RecomputePlan plan) {
    plans_.resize(1);
    plans_.push_back(std::move(plan));
  }

  /// Whether `other` has about as much room for values as the cached problem had.
  bool suits(const PlanningProblem& other, std::size_t limit) const {
    const std::size_t then = problem_.demands.front().bytes_before;
    const std::size_t now = other.demands.front().bytes_before;
    return limit == ideal_.limit && std::max(then, now) - std::min(then, now) <= limit / 64;
  }

  /// Sets each op's prefix in the latest forward pass. It is 0 for an op of another pass.
  void set_prefixes(const std::vector<std::uint64_t>& prefixes) {
    if (prefixes == prefixes_) return;
    prefixes_ = prefixes;
    const auto first = std::ranges::find_if(prefixes_, [](auto prefix) { return prefix != 0; });
    first_prefix_ = first != prefixes_.end() ? *first : 0;
    keep_.clear();
  }

  /// For the op with this prefix, returns a mask of the outputs to keep, or nothing if the prefix
  /// is unknown. The search for them waits until another forward pass begins with the same op, so
  /// shapes that never repeat cost no search.
  std::optional<std::uint64_t> outputs_to_keep(std::uint64_t prefix, std::size_t limit) {
    if (limit != ideal_.limit) return std::nullopt;
    if (keep_.empty() && prefix == first_prefix_) choose_values_to_keep();
    const auto found = keep_.find(prefix);
    return found != keep_.end() ? std::optional(found->second) : std::nullopt;
  }

  /// Set once another tape has begun as this one does. That tape may need less, so this plan no
  /// longer advises any drop.
  bool was_mistaken = false;

 private:
  void choose_values_to_keep() {
    const Traced event("values to keep", "schedule");
    if (!std::exchange(searched_, true)) {
      auto plan = Search(problem_, ideal_).run(effort_for(problem_.graph, true));
      if (plan && plan->cost < plans_.front().cost) plans_.insert(plans_.begin(), std::move(*plan));
    }
    for (const std::uint64_t prefix : prefixes_) keep_[prefix] = 0;
    const auto keep = [&](Id value) {
      const Id op = problem_.graph.values[value].producer;
      const auto output = static_cast<int>(value - problem_.graph.ops[op].first_output);
      keep_[prefixes_[op]] |= position_bit(output);
    };
    std::ranges::for_each(plans_.front().kept, keep);
    for (Id value = 0; value < ideal_.residency.size(); ++value) {
      if (ideal_.residency[value] == Residency::fixed) keep(value);
    }
  }

  std::uint64_t hash_;
  PlanningProblem problem_;
  Start ideal_;
  std::vector<RecomputePlan> plans_;
  std::vector<std::uint64_t> prefixes_;
  std::uint64_t first_prefix_ = 0;
  bool searched_ = false;
  std::unordered_map<std::uint64_t, std::uint64_t> keep_;  // by prefix
};

class PlanCache {
 public:
  /// Sets the `advice` of the entry's outputs, if a cached plan knows its prefix.
  void advise(Entry& entry, std::uint64_t prefix, std::size_t limit) {
    for (CachedPlan& cached : plans_) {
      const std::optional<std::uint64_t> keep = cached.outputs_to_keep(prefix, limit);
      if (!keep) continue;
      const Value::Advice otherwise =
          cached.was_mistaken ? Value::Advice::none : Value::Advice::drop;
      for (int k = 0; k < entry.output_count(); ++k) {
        entry.outputs[k].advice = (*keep & position_bit(k)) != 0 ? Value::Advice::keep : otherwise;
      }
      if (std::ranges::find(advisers_, cached.hash()) == advisers_.end()) {
        advisers_.push_back(cached.hash());
      }
      return;
    }
  }

  /// Returns the cached plan for the tape that forward recorded, or null. Any other plan that
  /// advised this forward pass is marked as mistaken.
  CachedPlan* find(std::uint64_t hash) {
    for (CachedPlan& cached : plans_) {
      const bool advised = std::ranges::find(advisers_, cached.hash()) != advisers_.end();
      if (advised && cached.hash() != hash) cached.was_mistaken = true;
    }
    advisers_.clear();
    const auto found = std::ranges::find(plans_, hash, &CachedPlan::hash);
    if (found == plans_.end()) return nullptr;
    plans_.splice(plans_.begin(), plans_, found);
    return &*found;
  }

  CachedPlan& add(CachedPlan cached) {
    plans_.remove_if([&](const CachedPlan& other) { return other.hash() == cached.hash(); });
    if (plans_.size() == capacity) plans_.pop_back();
    return plans_.emplace_front(std::move(cached));
  }

 private:
  static constexpr std::size_t capacity = 8;

  std::list<CachedPlan> plans_;          // the latest first
  std::vector<std::uint64_t> advisers_;  // the plans that advised this forward pass
};

}  // namespace retape::detail::budget
