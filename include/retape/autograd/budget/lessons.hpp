// What earlier steps teach. Forward cannot see the future, but once a tape repeats, the last one is
// the future: the search then also chooses which values forward keeps.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <list>
#include <optional>
#include <unordered_map>
#include <utility>
#include <vector>

#include "retape/autograd/budget/digest.hpp"
#include "retape/autograd/budget/search.hpp"
#include "retape/autograd/trace.hpp"

namespace retape::detail::budget {

/// Of all but the bytes that no plan can drop, which vary with what else the program holds.
inline std::uint64_t digest_of(const SweepProblem& problem) {
  std::uint64_t digest = 0;
  for (const ReplayGraph::Value& value : problem.graph.values) {
    digest = mixed(mixed(digest, value.producer), value.bytes);
  }
  for (const ReplayGraph::Use& use : problem.graph.uses) {
    digest = mixed(mixed(digest, use.value), use.op);
  }
  for (const Demand& demand : problem.demands)
    digest = mixed(mixed(digest, demand.op), demand.reads);
  for (const Id read : problem.reads) digest = mixed(digest, read);
  return digest;
}

class Lesson {
 public:
  /// `ideal` is the start if forward had kept everything.
  Lesson(std::uint64_t digest, SweepProblem problem, Start ideal, ReplayPlan plan)
      : digest_(digest),
        problem_(std::move(problem)),
        ideal_(std::move(ideal)),
        plans_{std::move(plan)} {}

  std::uint64_t digest() const { return digest_; }
  /// The best, and then the one that last ran in its stead.
  const std::vector<ReplayPlan>& plans() const { return plans_; }

  void add_second_best(ReplayPlan plan) {
    plans_.resize(1);
    plans_.push_back(std::move(plan));
  }

  /// Whether the room for values is about what it was.
  bool suits(const SweepProblem& other, std::size_t limit) const {
    const std::size_t then = problem_.demands.front().bytes_before;
    const std::size_t now = other.demands.front().bytes_before;
    return limit == ideal_.limit && std::max(then, now) - std::min(then, now) <= limit / 64;
  }

  /// How forward met the ops this time, by op; 0 for one that is not of this step.
  void recognise_by(const std::vector<std::uint64_t>& prefixes) {
    if (prefixes == prefixes_) return;
    prefixes_ = prefixes;
    const auto first = std::ranges::find_if(prefixes_, [](auto prefix) { return prefix != 0; });
    opening_ = first != prefixes_.end() ? *first : 0;
    keep_.clear();
  }

  /// A bit for each output to keep of the op that ends this prefix. The search waits until the tape
  /// begins again, so shapes that never repeat cost none.
  std::optional<std::uint64_t> outputs_to_keep(std::uint64_t prefix, std::size_t limit) {
    if (limit != ideal_.limit) return std::nullopt;
    if (keep_.empty() && prefix == opening_) study();
    const auto found = keep_.find(prefix);
    return found != keep_.end() ? std::optional(found->second) : std::nullopt;
  }

  /// Another tape began as this one does, and may need less.
  bool has_misled = false;

 private:
  void study() {
    const Traced event("lesson", "schedule");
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
    for (Id value = 0; value < ideal_.presence.size(); ++value) {
      if (ideal_.presence[value] == Presence::fixed) keep(value);
    }
  }

  std::uint64_t digest_;
  SweepProblem problem_;
  Start ideal_;
  std::vector<ReplayPlan> plans_;
  std::vector<std::uint64_t> prefixes_;
  std::uint64_t opening_ = 0;
  bool searched_ = false;
  std::unordered_map<std::uint64_t, std::uint64_t> keep_;  // by prefix
};

class Lessons {
 public:
  void advise(Entry& entry, std::uint64_t prefix, std::size_t limit) {
    for (Lesson& lesson : lessons_) {
      const std::optional<std::uint64_t> keep = lesson.outputs_to_keep(prefix, limit);
      if (!keep) continue;
      const Value::Advice otherwise = lesson.has_misled ? Value::Advice::none : Value::Advice::drop;
      for (int k = 0; k < entry.output_count(); ++k) {
        entry.outputs[k].advice = (*keep & position_bit(k)) != 0 ? Value::Advice::keep : otherwise;
      }
      if (std::ranges::find(advisers_, lesson.digest()) == advisers_.end()) {
        advisers_.push_back(lesson.digest());
      }
      return;
    }
  }

  /// That of the tape which forward has turned out to be.
  Lesson* find(std::uint64_t digest) {
    for (Lesson& lesson : lessons_) {
      const bool advised = std::ranges::find(advisers_, lesson.digest()) != advisers_.end();
      if (advised && lesson.digest() != digest) lesson.has_misled = true;
    }
    advisers_.clear();
    const auto found = std::ranges::find(lessons_, digest, &Lesson::digest);
    if (found == lessons_.end()) return nullptr;
    lessons_.splice(lessons_.begin(), lessons_, found);
    return &*found;
  }

  Lesson& add(Lesson lesson) {
    lessons_.remove_if([&](const Lesson& other) { return other.digest() == lesson.digest(); });
    if (lessons_.size() == most_lessons) lessons_.pop_back();
    return lessons_.emplace_front(std::move(lesson));
  }

 private:
  static constexpr std::size_t most_lessons = 8;

  std::list<Lesson> lessons_;            // the latest first
  std::vector<std::uint64_t> advisers_;  // of the forward pass under way
};

}  // namespace retape::detail::budget
