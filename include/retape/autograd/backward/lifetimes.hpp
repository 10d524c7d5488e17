// Works out from a list of steps which values the pass takes from the tape, and after which step it
// frees each value. It does not matter who made the list.
#pragma once

#include <span>
#include <vector>

#include "retape/autograd/backward/graph.hpp"
#include "retape/autograd/backward/step.hpp"

namespace retape::detail {

class Lifetimes {
 public:
  Lifetimes() = default;

  /// `dropped` marks, by slot, the values that a budget is about to drop.
  Lifetimes(const Graph& graph, std::span<const Step> steps, const std::vector<bool>& dropped = {})
      : frees_end_(steps.size() + 1), stays_(graph.value_count()) {
    for (const std::shared_ptr<Entry>& entry : graph.entries()) {
      for (const Value& output : entry->outputs) {
        stays_[output.slot] = output.kept && (dropped.empty() || !dropped[output.slot]);
      }
    }
    // Going back from the end, the first use met is a value's last.
    std::vector<const Value*> live(graph.value_count());
    for (std::size_t position = steps.size(); position-- > 0;) {
      const auto use = [&](const Value& value) {
        if (std::exchange(live[value.slot], &value) == nullptr) frees_.push_back(value.slot);
      };
      steps[position].for_each_write([&](const Value& output) {
        if (stays_on_tape(output)) return;
        use(output);
        live[output.slot] = nullptr;
      });
      steps[position].for_each_read(graph, use);
      frees_end_[position] = frees_.size();
    }
    std::erase(live, nullptr);
    taken_from_tape_ = std::move(live);
  }

  /// The values that the pass needs and does not recompute first.
  const std::vector<const Value*>& taken_from_tape() const { return taken_from_tape_; }

  /// Whether the tape keeps the value. The pass then goes on with that copy, even if it recomputes
  /// the producer for the sake of another output.
  bool stays_on_tape(const Value& value) const { return stays_[value.slot]; }

  /// The slots of the values that no step after this one uses.
  std::span<const std::size_t> freed_after(std::size_t position) const {
    return {frees_.data() + frees_end_[position + 1], frees_.data() + frees_end_[position]};
  }

 private:
  std::vector<const Value*> taken_from_tape_;
  std::vector<std::size_t> frees_;      // from the last step to the first
  std::vector<std::size_t> frees_end_;  // by step: where its slots end in frees_
  std::vector<bool> stays_;
};

}  // namespace retape::detail
