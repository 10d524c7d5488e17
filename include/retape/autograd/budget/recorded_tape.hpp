// Lists the entries that were recorded under a budget, and drops their values while forward runs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <unordered_set>
#include <vector>

#include "retape/autograd/backward/graph.hpp"
#include "retape/autograd/budget/tape_model.hpp"
#include "retape/autograd/planner/search.hpp"
#include "retape/autograd/tape/segment.hpp"
#include "retape/core/pager.hpp"

namespace retape::detail::budget {

class RecordedTape {
 public:
  struct Record {
    std::weak_ptr<Entry> entry;
    std::uint64_t prefix;  ///< a hash of the forward pass's ops up to this one
  };

  RecordedTape() {
    auto segment = std::make_shared<Segment>(nullptr);
    segment->of_budget = true;
    budget_segment_ = std::move(segment);
  }

  const std::vector<Record>& records() const { return records_; }

  void add(Record record) {
    if (records_.size() >= next_prune_) prune();
    if (first_entry_.expired()) first_entry_ = record.entry;
    records_.push_back(std::move(record));
  }

  /// A forward pass begins with the first entry after a backward pass. It ends with the next
  /// backward pass, or when that entry is destroyed, as it is after an evaluation.
  bool forward_under_way() const { return !first_entry_.expired(); }

  void begin_backward() {
    first_entry_.reset();
    pending_drops_.clear();
    next_to_offload_ = 0;
    forward_evictor_.reset();  // `Entry::model_index` serves one model at a time
  }

  /// Forgets the entries that no plan can concern any more.
  void prune() {
    std::erase_if(records_, [](const Record& record) {
      const std::shared_ptr<Entry> entry = record.entry.lock();
      if (!entry) return true;
      if (std::ranges::all_of(entry->inputs, is_finished)) entry->follows_finished = true;
      return entry->follows_finished || !entry->recomputable();
    });
    next_prune_ = 2 * records_.size() + 1024;
    forward_evictor_.reset();
  }

  void drop(Value& value) const { value.drop(budget_segment_); }

  /// Drops each value whose advice is `drop` as soon as the program has no tensor of it, so that
  /// its memory is used again while it is in the processor's cache.
  void follow_advice(const std::shared_ptr<Entry>& entry) {
    const auto watch = [&](const std::shared_ptr<Value>& value) {
      if (value->advice == Value::Advice::drop && value->kept) pending_drops_.emplace_back(value);
    };
    for (const Operand& input : entry->inputs) {
      if (input.value) watch(input.value);
    }
    for (Value& output : entry->outputs) watch({entry, &output});
    std::erase_if(pending_drops_, [&](const std::weak_ptr<Value>& link) {
      const std::shared_ptr<Value> value = link.lock();
      if (value && can_drop(*value, value->type->allocator())) drop(*value);
      return !value || !value->kept;
    });
    if (pending_drops_.size() > max_pending_drops)
      pending_drops_.erase(pending_drops_.begin(), pending_drops_.end() - max_pending_drops);
  }

  /// Drops the value that the Evictor chooses. Returns false if nothing can be dropped.
  bool drop_one(const CachingAllocator& device) {
    if (!forward_evictor_ || forward_evictor_->device != &device)
      forward_evictor_ = std::make_unique<ForwardEvictor>(device);
    ForwardEvictor& forward = *forward_evictor_;
    forward.catch_up(records_);
    const Id victim = forward.evictor.victim([&](Id id) {
      const Value* value = forward.model.value(id);
      return value != nullptr && can_drop(*value, device);
    });
    if (victim == none) return false;
    drop(*forward.model.value(victim));
    forward.evictor.leave(victim);
    return true;
  }

  /// The recorded pass that restored these outputs is about to read them, so they are dropped last.
  void note_restored(const Entry& entry) {
    if (!forward_evictor_) return;
    ForwardEvictor& forward = *forward_evictor_;
    forward.catch_up(records_);
    if (!forward.model.contains(entry)) return;
    for (const Value& value : entry.outputs) {
      forward.observe(forward.model.id_of(value));
      forward.evictor.set_bias(forward.model.id_of(value), ForwardEvictor::keep_bias);
    }
  }

  /// Offloads a value that only the tape has, from the oldest on, since backward needs those last.
  /// Returns false if there is none.
  bool offload_one(Pager& pager) {
    for (std::size_t left = records_.size(); left > 0; --left, ++next_to_offload_) {
      const auto entry = records_[next_to_offload_ %= records_.size()].entry.lock();
      if (!entry) continue;
      for (const Value& value : entry->outputs) {
        if (value.kept.use_count() != 1 || value.kept->bytes() < Pager::least_bytes ||
            !value.kept->counts_against_thread(pager.allocator())) {
          continue;
        }
        value.kept->count_as(MemoryKind::saved);
        pager.offload(*value.kept);
        return true;
      }
    }
    return false;
  }

  /// A side branch, such as a metric, depends on `graph` but is not part of it. Its claims would
  /// keep all of the finished graph for a recomputation that never comes. So each of its entries
  /// releases the inputs that its backward does not read, unless it `may_be_recomputed()`.
  void detach_branches_of(const Graph& graph) const {
    std::vector<Entry*> branches;
    std::unordered_set<const Entry*> in_branch;
    for (const Record& record : records_) {
      const std::shared_ptr<Entry> entry = record.entry.lock();
      if (!entry || graph.contains(*entry) || OpenSegment::is_open_around(*entry)) continue;
      bool attached = false;
      for (int i = 0; i < entry->input_count(); ++i) {
        const Operand& input = entry->inputs[i];
        if (entry->saved.has_input(i) || !(input.claims_value || input.holds_value)) continue;
        const Entry& producer = *input.value->producer;
        attached = attached || (graph.contains(producer) ? graph.runs_backward(producer)
                                                         : in_branch.contains(&producer));
      }
      if (!attached) continue;
      branches.push_back(entry.get());
      in_branch.insert(entry.get());
    }
    for (Entry* entry : branches | std::views::reverse) {
      if (entry->may_be_recomputed()) continue;
      for (int i = 0; i < entry->input_count(); ++i) {
        if (!entry->saved.has_input(i)) entry->inputs[i].release();
      }
      entry->update_recomputable();
      entry->follows_finished = true;
    }
  }

 private:
  static constexpr int max_pending_drops = 32;

  /// Whether no gradient can flow to this input any more.
  static bool is_finished(const Operand& input) {
    const Entry* source = input.value ? input.value->producer : nullptr;
    return !input.tracked() ||
           (source != nullptr && (source->finished || source->follows_finished));
  }

  /// An Evictor over the entries so far. It is built only once a value has to be dropped.
  struct ForwardEvictor {
    /// Multiplies the score of a value whose advice is `keep`, so that it is dropped after all
    /// others.
    static constexpr float keep_bias = 1e9;

    explicit ForwardEvictor(const CachingAllocator& allocator)
        : device(&allocator), model(allocator) {}

    void catch_up(const std::vector<Record>& records) {
      for (; records_seen < records.size(); ++records_seen) {
        if (const auto entry = records[records_seen].entry.lock()) append(entry);
      }
    }

    void append(const std::shared_ptr<Entry>& entry) {
      model.append(entry, graph);
      evictor.grow();
      evictor.move_to(graph.latest_op());
      graph.for_each_input(graph.latest_op(), [this](Id id) { observe(id); });
      graph.for_each_output(graph.latest_op(), [this](Id id) { observe(id); });
    }

    void observe(Id id) {
      const Value& value = *model.value(id);
      const Residency residency = value.kept ? Residency::resident : Residency::absent;
      evictor.set_wanted(id, value.holds > 0);
      evictor.set_bias(id, value.advice == Value::Advice::keep ? keep_bias : 1);
      if (residency == evictor.residency(id)) return;
      value.kept ? evictor.arrive(id) : evictor.leave(id);
    }

    const CachingAllocator* device;
    CostGraph graph;
    TapeModel model;
    Evictor evictor{graph, policies.front()};
    std::size_t records_seen = 0;
  };

  std::shared_ptr<const Segment> budget_segment_;
  std::vector<Record> records_;
  std::vector<std::weak_ptr<Value>> pending_drops_;
  std::weak_ptr<Entry> first_entry_;
  std::size_t next_prune_ = 0;
  std::size_t next_to_offload_ = 0;
  std::unique_ptr<ForwardEvictor> forward_evictor_;
};

}  // namespace retape::detail::budget
