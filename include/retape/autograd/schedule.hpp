#pragma once

#include <cstdint>
#include <ranges>
#include <span>
#include <vector>

#include "retape/autograd/graph.hpp"

namespace retape::detail {

struct Step {
  enum class Kind : std::uint8_t {
    recompute,  ///< run the entry's forward again
    backward,   ///< its outputs' gradients are complete: pass them to its inputs
  };

  Kind kind;
  Entry* entry;
};

/// A whole backward pass, fixed before it starts: its steps, and after which each value is freed.
/// Any order of steps will do in which a value is kept by the tape, or recomputed, before its use.
class Schedule {
 public:
  Schedule(const Graph& graph, std::vector<Step> steps)
      : steps_(std::move(steps)), frees_end_(steps_.size() + 1) {
    // Going back from the end, the first use met is a value's last.
    std::vector<const Value*> live(graph.value_count());
    for (std::size_t position = steps_.size(); position-- > 0;) {
      const auto use = [&](const Value& value) {
        if (std::exchange(live[value.slot], &value) == nullptr) frees_.push_back(value.slot);
      };
      const Entry& entry = *steps_[position].entry;
      if (steps_[position].kind == Step::Kind::backward) {
        graph.for_each_read(entry, use);
      } else {
        for (const Value& output : entry.outputs) {
          use(output);
          live[output.slot] = nullptr;
        }
        for (const Operand& input : entry.inputs) {
          if (input.value) use(*input.value);
        }
      }
      frees_end_[position] = frees_.size();
    }
    std::erase(live, nullptr);
    borrowed_ = std::move(live);
  }

  const std::vector<Step>& steps() const { return steps_; }

  /// The values that the sweep takes from the tape, instead of recomputing them.
  const std::vector<const Value*>& borrowed() const { return borrowed_; }

  /// The slots of the values that no step after this one uses.
  std::span<const std::size_t> freed_after(std::size_t position) const {
    return {frees_.data() + frees_end_[position + 1], frees_.data() + frees_end_[position]};
  }

 private:
  std::vector<Step> steps_;
  std::vector<const Value*> borrowed_;
  std::vector<std::size_t> frees_;  // from the last step to the first
  std::vector<std::size_t> frees_end_;
};

}  // namespace retape::detail
