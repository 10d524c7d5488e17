// Tracks the differentiable all-gathers whose backward has not run yet.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "retape/autograd/backward/graph.hpp"

namespace retape::detail {

/// Every rank holds the same open gathers. A rank keeps one even after it has dropped the result,
/// because another rank's loss may still send a gradient through that gather.
class OpenGathers {
 public:
  /// Identifies a gather on all ranks. A world numbers its gathers in order, from 1.
  using Number = std::uint64_t;

  Number next_number() { return ++started_; }
  void add(Number number, const Edge& result) { results_.emplace(number, result); }
  bool empty() const { return results_.empty(); }

  const Edge& operator[](Number number) const {
    require(results_.contains(number), "backward", "another rank goes through all_gather number ",
            number, " again; all ranks must pass the same retain_graph");
    return results_.at(number);
  }

  /// The gathers whose results this rank still holds, and so could compute a loss from.
  std::vector<Number> in_use() const {
    return where([](const Edge& result) { return result.node.use_count() > 1; });
  }

  std::vector<Number> reached_by(const Graph& graph) const {
    return where([&](const Edge& result) { return graph.contains(*entry_of(result)); });
  }

  void keep_only(const std::set<Number>& in_use_anywhere) {
    std::erase_if(results_,
                  [&](const auto& item) { return !in_use_anywhere.contains(item.first); });
  }

  void forget_finished() {
    std::erase_if(results_, [](const auto& item) { return entry_of(item.second)->finished; });
  }

  /// Closes all gathers if there has been a GroupError since the last call. After one, ranks may
  /// differ in which backward passes have run, so no later pass may go through an earlier gather.
  void close_after(std::uint64_t failures) {
    if (std::exchange(failures_, failures) == failures) return;
    for (const auto& [number, result] : results_) entry_of(result)->finish();
    results_.clear();
  }

 private:
  std::vector<Number> where(const auto& predicate) const {
    std::vector<Number> numbers;
    for (const auto& [number, result] : results_) {
      if (predicate(result)) numbers.push_back(number);
    }
    return numbers;
  }

  std::map<Number, Edge> results_;
  Number started_ = 0;
  std::uint64_t failures_ = 0;
};

}  // namespace retape::detail
