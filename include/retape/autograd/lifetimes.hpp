#pragma once

#include <span>
#include <vector>

#include "retape/autograd/graph.hpp"
#include "retape/autograd/step.hpp"

namespace retape::detail {

/// For a list of steps: which values it takes from the tape, and after which step each is freed.
class Lifetimes {
 public:
  Lifetimes(const Graph& graph, std::span<const Step> steps) : frees_end_(steps.size() + 1) {
    // Going back from the end, the first use met is a value's last.
    std::vector<const Value*> live(graph.value_count());
    for (std::size_t position = steps.size(); position-- > 0;) {
      const auto use = [&](const Value& value) {
        if (std::exchange(live[value.slot], &value) == nullptr) frees_.push_back(value.slot);
      };
      const Step& step = steps[position];
      if (step.kind == Step::Kind::backward) {
        graph.for_each_read(*step.entry, use);
      } else if (step.kind == Step::Kind::recompute) {
        for (const Value& output : step.entry->outputs) {
          use(output);
          live[output.slot] = nullptr;
        }
        for (const Operand& input : step.entry->inputs) {
          if (input.value) use(*input.value);
        }
      }
      frees_end_[position] = frees_.size();
    }
    std::erase(live, nullptr);
    borrowed_ = std::move(live);
  }

  /// The values that the sweep takes from the tape, instead of recomputing them.
  const std::vector<const Value*>& borrowed() const { return borrowed_; }

  /// The slots of the values that no step after this one uses.
  std::span<const std::size_t> freed_after(std::size_t position) const {
    return {frees_.data() + frees_end_[position + 1], frees_.data() + frees_end_[position]};
  }

 private:
  std::vector<const Value*> borrowed_;
  std::vector<std::size_t> frees_;  // from the last step to the first
  std::vector<std::size_t> frees_end_;
};

}  // namespace retape::detail
