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

struct Lesson {
  std::uint64_t digest;
  SweepProblem problem;
  Start ideal;                          ///< as if forward had kept everything
  std::vector<std::uint64_t> prefixes;  ///< by op; 0 for one that was not recorded in this step
  std::uint64_t opening;                ///< the first of them that is not 0
  std::vector<ReplayPlan> plans;        ///< the best first, and the one that last ran
  bool studied = false;
  /// By an op's prefix, a bit for each of its outputs that forward should keep.
  std::unordered_map<std::uint64_t, std::uint64_t> keep{};

  /// Whether the room for values is about what it was.
  bool suits(const SweepProblem& other, std::size_t limit) const {
    const std::size_t then = problem.demands.front().bytes_before;
    const std::size_t now = other.demands.front().bytes_before;
    return limit == ideal.limit && std::max(then, now) - std::min(then, now) <= limit / 64;
  }

  void study() {
    const Traced event("lesson", "schedule");
    studied = true;
    std::optional<ReplayPlan> plan = Search(problem, ideal).run(effort_for(problem.graph, true));
    if (plan && plan->cost < plans.front().cost) plans.insert(plans.begin(), std::move(*plan));
    for (const std::uint64_t prefix : prefixes) keep[prefix] = 0;
    for (const Id value : plans.front().kept) {
      const Id op = problem.graph.values[value].producer;
      const auto output = static_cast<int>(value - problem.graph.ops[op].first_output);
      keep[prefixes[op]] |= position_bit(output);
    }
  }
};

class Lessons {
 public:
  /// The outputs to keep of the op that ends this prefix. A lesson is studied only when its tape
  /// begins again, so shapes that never repeat cost no search.
  std::optional<std::uint64_t> outputs_to_keep(std::uint64_t prefix, std::size_t limit) {
    for (Lesson& lesson : lessons_) {
      if (lesson.ideal.limit != limit) continue;
      if (!lesson.studied && lesson.opening == prefix) lesson.study();
      if (const auto found = lesson.keep.find(prefix); found != lesson.keep.end()) {
        return found->second;
      }
    }
    return std::nullopt;
  }

  Lesson* find(std::uint64_t digest) {
    const auto found = std::ranges::find(lessons_, digest, &Lesson::digest);
    if (found == lessons_.end()) return nullptr;
    lessons_.splice(lessons_.begin(), lessons_, found);
    return &*found;
  }

  void add(Lesson lesson) {
    lessons_.remove_if([&](const Lesson& other) { return other.digest == lesson.digest; });
    lessons_.push_front(std::move(lesson));
    if (lessons_.size() > most_lessons) lessons_.pop_back();
  }

  /// The most that an op which cannot be rehearsed was seen to allocate in backward, by its digest.
  std::optional<std::size_t> rise_of(std::uint64_t op) const {
    const auto found = rises_.find(op);
    return found != rises_.end() ? std::optional(found->second) : std::nullopt;
  }

  void note_rise(std::uint64_t op, std::size_t bytes) {
    if (rises_.size() >= most_rises) rises_.clear();
    rises_[op] = std::max(rises_[op], bytes);
  }

 private:
  static constexpr std::size_t most_lessons = 8;
  static constexpr std::size_t most_rises = 65536;

  std::list<Lesson> lessons_;  // the latest first
  std::unordered_map<std::uint64_t, std::size_t> rises_;
};

}  // namespace retape::detail::budget
