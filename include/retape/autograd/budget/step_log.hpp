// Collects the figures of a MemoryReport while one forward and backward pass run. The "step"
// in the name is that training step, not a `Step`.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "retape/autograd/budget/forecast.hpp"
#include "retape/autograd/diagnostics/memory_report.hpp"

namespace retape::detail::budget {

/// Modules' names are worked out only if somebody asks for the report.
class StepLog {
 public:
  using Pass = MemoryReport::Pass;

  /// Notes that the current op has brought the thread's total to so many bytes.
  void reach(std::size_t bytes) { peak_of_op_ = std::max(peak_of_op_, bytes); }

  /// `bytes` is the total that remains after the op.
  void end_op(Pass pass, const Entry& entry, std::size_t bytes) {
    reach(bytes);
    if (pass != Pass::forward || open_.ops.size() < max_forward_ops) {
      std::size_t made = 0;
      for (const Value& output : entry.outputs) made += output.bytes();
      open_.ops.push_back({pass, std::string(entry.operation->name()), entry.origin, peak_of_op_,
                           made, cost_of(pass, entry)});
    }
    peak_of_op_ = 0;
  }

  void begin_backward(const BackwardPlan& plan, const Forecast& forecast, std::size_t limit,
                      std::size_t bytes) {
    open_.other_peak = std::exchange(peak_of_op_, 0);
    open_.bytes_at_start = bytes;
    std::erase_if(open_.ops, [](const Op& op) { return op.pass != Pass::forward; });
    open_.limit = limit;
    open_.forecast = forecast;
    open_.saves.clear();
    std::vector<bool> read(plan.graph.value_count());
    for (const std::shared_ptr<Entry>& entry : plan.graph.entries()) {
      plan.graph.for_each_read(*entry, [&](const Value& value) { read[value.slot] = true; });
    }
    for (const std::shared_ptr<Entry>& entry : plan.graph.entries()) {
      for (const Value& value : entry->outputs) {
        const bool kept = plan.bytes[value.slot] != nullptr;
        if (!read[value.slot] && !kept) continue;
        open_.saves.push_back(
            {entry->origin, read[value.slot] ? value.bytes() : 0, kept ? value.bytes() : 0});
      }
    }
  }

  void end_backward(const MemoryStats& memory) {
    open_.memory = memory;
    closed_ = std::exchange(open_, {});
  }

  void begin_forward() { open_.ops.clear(); }

  MemoryReport report() const {
    MemoryReport report{.budget_bytes = closed_.limit,
                        .peak_bytes = std::max(closed_.other_peak, closed_.bytes_at_start),
                        .backward_bytes = closed_.bytes_at_start,
                        .planned_backward_bytes = closed_.forecast.peak,
                        .working_bytes = closed_.forecast.gradients_at_peak,
                        .parameter_bytes = closed_.memory.parameter_bytes,
                        .gradient_bytes = closed_.memory.gradient_bytes,
                        .optimizer_bytes = closed_.memory.optimizer_bytes};
    std::unordered_map<std::string, std::size_t> positions;
    const auto module_of = [&](const Origin& origin) -> MemoryReport::Module& {
      const auto [known, added] = positions.try_emplace(origin.module(), report.modules.size());
      if (added) report.modules.push_back({known->first});
      return report.modules[known->second];
    };
    for (const Save& save : closed_.saves) {
      module_of(save.origin).saved_bytes += save.saved_bytes;
      module_of(save.origin).kept_bytes += save.kept_bytes;
    }
    for (const Op& op : closed_.ops) {
      report.ops.push_back({op.pass, op.name, op.origin.module(), op.peak, op.cost});
      report.peak_bytes = std::max(report.peak_bytes, op.peak);
      if (op.pass == Pass::forward) continue;
      report.backward_bytes = std::max(report.backward_bytes, op.peak);
      if (op.pass == Pass::recompute) module_of(op.origin).recomputed_bytes += op.made;
    }
    return report;
  }

 private:
  static constexpr std::size_t max_forward_ops = 1'000'000;

  struct Op {
    Pass pass;
    std::string name;
    Origin origin;
    std::size_t peak;
    std::size_t made;
    double cost;
  };

  struct Save {
    Origin origin;
    std::size_t saved_bytes;
    std::size_t kept_bytes;
  };

  struct Record {
    std::vector<Op> ops;
    std::vector<Save> saves;
    std::size_t limit = 0;
    std::size_t other_peak = 0;  // after forward's last op
    std::size_t bytes_at_start = 0;
    Forecast forecast;
    MemoryStats memory;
  };

  static double cost_of(Pass pass, const Entry& entry) {
    if (entry.operation->is_view()) return 0;
    return (pass == Pass::backward ? 2 : 1) * recompute_cost(entry);
  }

  Record open_;
  Record closed_;
  std::size_t peak_of_op_ = 0;
};

}  // namespace retape::detail::budget
