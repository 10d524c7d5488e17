// Tracks the connected regions of absent values for the Evictor, with the cost of recomputing each.
#pragma once

#include <algorithm>
#include <vector>

#include "retape/autograd/planner/cost_graph.hpp"

namespace retape::detail::budget {

/// This is a union-find. A value that comes back takes its cost out of its region, but does not
/// split it.
class AbsentRegions {
 public:
  void grow(std::size_t values) { node_of_.resize(values, none); }

  bool contains(Id value) const { return node_of_[value] != none; }

  void add(Id value, double cost) {
    node_of_[value] = static_cast<Id>(nodes_.size());
    nodes_.push_back({node_of_[value], cost});
  }

  void remove(Id value, double cost) {
    if (!contains(value)) return;
    nodes_[region_of(value)].cost -= cost;
    node_of_[value] = none;
  }

  void connect(Id a, Id b) {
    const auto [older, newer] = std::minmax({region_of(a), region_of(b)});
    if (older == newer) return;
    nodes_[newer].parent = older;
    nodes_[older].cost += nodes_[newer].cost;
  }

  Id region_of(Id value) {
    Id node = node_of_[value];
    while (nodes_[node].parent != node) {
      node = nodes_[node].parent = nodes_[nodes_[node].parent].parent;
    }
    return node;
  }

  double cost(Id region) const { return nodes_[region].cost; }

 private:
  struct Node {
    Id parent;
    double cost;
  };

  std::vector<Id> node_of_;
  std::vector<Node> nodes_;
};

}  // namespace retape::detail::budget
