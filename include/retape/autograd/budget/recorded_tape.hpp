// The entries that were recorded under a budget, and eviction among them while forward runs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <unordered_set>
#include <vector>

#include "retape/autograd/budget/search.hpp"
#include "retape/autograd/budget/tape_model.hpp"
#include "retape/autograd/graph.hpp"
#include "retape/autograd/segment.hpp"

namespace retape::detail::budget {

class RecordedTape {
 public:
  struct Record {
    std::weak_ptr<Entry> entry;
    std::uint64_t prefix;  ///< a digest of the step's ops up to this one
  };

  RecordedTape() {
    auto segment = std::make_shared<Segment>(nullptr);
    segment->of_budget = true;
    dropper_ = std::move(segment);
  }

  const std::vector<Record>& records() const { return records_; }

  void add(Record record) {
    if (records_.size() >= next_sifting_) sift();
    if (opening_.expired()) opening_ = record.entry;
    records_.push_back(std::move(record));
  }

  /// False once the first entry since the last sweep has died, as after an evaluation.
  bool forward_under_way() const { return !opening_.expired(); }

  void begin_sweep() {
    opening_.reset();
    doomed_.clear();
    online_.reset();  // `Entry::place` serves one model at a time
  }

  /// Forgets the entries that no plan can concern any more.
  void sift() {
    std::erase_if(records_, [](const Record& record) {
      const std::shared_ptr<Entry> entry = record.entry.lock();
      if (!entry) return true;
      if (std::ranges::all_of(entry->inputs, is_spent)) entry->follows_swept = true;
      return entry->follows_swept || !entry->replayable();
    });
    next_sifting_ = 2 * records_.size() + 1024;
    online_.reset();
  }

  void drop(Value& value) const { value.drop(dropper_); }

  /// Drops the values that are advised to go as soon as the program has let go of them, so that
  /// their memory is used again while it is in the cache.
  void follow_advice(const std::shared_ptr<Entry>& entry) {
    const auto watch = [&](const std::shared_ptr<Value>& value) {
      if (value->advice == Value::Advice::drop && value->kept) doomed_.emplace_back(value);
    };
    for (const Operand& input : entry->inputs) {
      if (input.value) watch(input.value);
    }
    for (Value& output : entry->outputs) watch({entry, &output});
    std::erase_if(doomed_, [&](const std::weak_ptr<Value>& link) {
      const std::shared_ptr<Value> value = link.lock();
      if (value && can_drop(*value, value->type->allocator())) drop(*value);
      return !value || !value->kept;
    });
    if (doomed_.size() > most_doomed) doomed_.erase(doomed_.begin(), doomed_.end() - most_doomed);
  }

  /// False if nothing is left to drop.
  bool drop_one(const CachingAllocator& device) {
    if (!online_ || online_->device != &device) online_ = std::make_unique<Online>(device);
    Online& online = *online_;
    for (; online.records_seen < records_.size(); ++online.records_seen) {
      if (const auto entry = records_[online.records_seen].entry.lock()) online.append(entry);
    }
    const Id victim = online.evictor.victim([&](Id id) {
      const Value* value = online.model.value(id);
      return value != nullptr && can_drop(*value, device);
    });
    if (victim == none) return false;
    drop(*online.model.value(victim));
    online.evictor.leave(victim);
    return true;
  }

  /// A side branch, such as a metric, would keep all of a swept graph for a replay that never
  /// comes. So it gives up its claims, unless something of it has been dropped.
  void detach_branches_of(const Graph& graph) const {
    std::vector<Entry*> branches;
    std::unordered_set<const Entry*> in_branch;
    for (const Record& record : records_) {
      const std::shared_ptr<Entry> entry = record.entry.lock();
      if (!entry || graph.contains(*entry) || OpenSegment::is_open_around(*entry)) continue;
      bool attached = false;
      for (int i = 0; i < entry->input_count(); ++i) {
        const Operand& input = entry->inputs[i];
        if (entry->saved.has_input(i) || !(input.claims_replay || input.holds_value)) continue;
        const Entry& producer = *input.value->producer;
        attached = attached || (graph.contains(producer) ? graph.runs_backward(producer)
                                                         : in_branch.contains(&producer));
      }
      if (!attached) continue;
      branches.push_back(entry.get());
      in_branch.insert(entry.get());
    }
    for (Entry* entry : branches | std::views::reverse) {
      if (entry->awaits_replay()) continue;
      for (int i = 0; i < entry->input_count(); ++i) {
        if (!entry->saved.has_input(i)) entry->inputs[i].let_go();
      }
      entry->review_inputs();
      entry->follows_swept = true;
    }
  }

 private:
  static constexpr int most_doomed = 32;

  /// Whether no gradient can flow this way any more.
  static bool is_spent(const Operand& input) {
    const Entry* source = input.value ? input.value->producer : nullptr;
    return !input.tracked() || (source != nullptr && (source->swept || source->follows_swept));
  }

  /// Built only once something has to go.
  struct Online {
    /// A value that the last step taught to keep goes after all others.
    static constexpr float favour = 1e9;

    explicit Online(const CachingAllocator& allocator) : device(&allocator), model(allocator) {}

    void append(const std::shared_ptr<Entry>& entry) {
      model.append(entry, graph);
      evictor.grow();
      evictor.move_to(graph.latest_op());
      const auto observe = [&](Id id) {
        const Value& value = *model.value(id);
        const Presence presence = value.kept ? Presence::resident : Presence::absent;
        evictor.set_wanted(id, value.holds > 0);
        evictor.set_bias(id, value.advice == Value::Advice::keep ? favour : 1);
        if (presence == evictor.presence(id)) return;
        value.kept ? evictor.arrive(id) : evictor.leave(id);
      };
      graph.for_each_input(graph.latest_op(), observe);
      graph.for_each_output(graph.latest_op(), observe);
    }

    const CachingAllocator* device;
    ReplayGraph graph;
    TapeModel model;
    Evictor evictor{graph, policies.front()};
    std::size_t records_seen = 0;
  };

  std::shared_ptr<const Segment> dropper_;
  std::vector<Record> records_;
  std::vector<std::weak_ptr<Value>> doomed_;
  std::weak_ptr<Entry> opening_;
  std::size_t next_sifting_ = 0;
  std::unique_ptr<Online> online_;
};

}  // namespace retape::detail::budget
