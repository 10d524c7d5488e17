// The tape as the planner sees it: what each op costs, reads and makes, in plain numbers. Nothing
// in this folder knows of entries or tensors.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

namespace retape::detail::budget {

using Id = std::uint32_t;
inline constexpr Id none = std::numeric_limits<Id>::max();

/// Ops are in execution order.
struct CostGraph {
  struct Op {
    double cost;
    std::size_t scratch_bytes;
    Id first_use;
    Id first_output;
    Id uses = 0;
    Id outputs = 0;
  };

  struct Value {
    Id producer;
    std::size_t bytes;
    Id latest_use = none;
  };

  struct Use {
    Id value;
    Id op;
    Id earlier;  ///< the value's use before this one
  };

  void add_op(double cost, std::size_t scratch_bytes) {
    ops.push_back(
        {cost, scratch_bytes, static_cast<Id>(uses.size()), static_cast<Id>(values.size())});
    total_cost += cost;
  }

  /// `add_input` and `add_output` add to the latest op.
  void add_input(Id value) {
    uses.push_back({value, latest_op(), values[value].latest_use});
    values[value].latest_use = static_cast<Id>(uses.size() - 1);
    ++ops.back().uses;
  }

  void add_output(std::size_t bytes) {
    values.push_back({latest_op(), bytes});
    ++ops.back().outputs;
  }

  Id latest_op() const { return static_cast<Id>(ops.size() - 1); }

  template <class Visit>
  void for_each_input(Id op, const Visit& visit, Id most = none) const {
    for (Id k = 0; k < std::min(ops[op].uses, most); ++k) visit(uses[ops[op].first_use + k].value);
  }

  template <class Visit>
  void for_each_output(Id op, const Visit& visit) const {
    for (Id k = 0; k < ops[op].outputs; ++k) visit(ops[op].first_output + k);
  }

  /// The bytes that recomputing the op allocates.
  std::size_t working_bytes(Id op) const {
    std::size_t bytes = ops[op].scratch_bytes;
    for_each_output(op, [&](Id output) { bytes += values[output].bytes; });
    return bytes;
  }

  std::vector<Op> ops;
  std::vector<Value> values;
  std::vector<Use> uses;
  double total_cost = 0;
};

enum class Residency : std::uint8_t {
  absent,    ///< not in memory, so it must be recomputed before it is read
  resident,  ///< in memory, and free to be dropped
  fixed,     ///< in memory whatever the plan does
};

}  // namespace retape::detail::budget
