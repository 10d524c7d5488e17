// Copies of gradients, which are put back if a budget refuses a backward pass half-way.
#pragma once

#include <utility>
#include <vector>

#include "retape/autograd/backward/graph.hpp"

namespace retape::detail {

class GradientBackup {
 public:
  void add(GradientSum& gradient) { saved_.emplace_back(&gradient, gradient.state()); }

  void add_all_of(const Graph& graph) {
    for (Leaf* leaf : graph.leaves()) add(leaf->gradient);
    for (const std::shared_ptr<Entry>& entry : graph.entries()) {
      for (const Value& output : entry->outputs) {
        if (output.retained) add(*output.retained);
      }
    }
  }

  void restore() {
    for (auto& [gradient, state] : saved_) gradient->restore(std::move(state));
    saved_.clear();
  }

 private:
  std::vector<std::pair<GradientSum*, GradientSum::State>> saved_;
};

}  // namespace retape::detail
