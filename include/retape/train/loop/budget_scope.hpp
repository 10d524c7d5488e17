// The memory budget of a run, and the report of where a step's memory goes.
#pragma once

#include <cerrno>
#include <fstream>
#include <optional>
#include <string>
#include <system_error>

#include "retape/autograd/memory_budget.hpp"
#include "retape/io/memory_chart.hpp"
#include "retape/train/loop/context.hpp"

namespace retape::detail::training {

class BudgetScope {
 public:
  explicit BudgetScope(const Context& context)
      : context_(context), chart_(context.is_first_rank() ? context.options.memory_report : "") {
    if (!chart_.empty() && !std::ofstream(chart_, std::ios::app)) {
      const std::string cause = std::generic_category().message(errno);
      fail(context.name("--memory-report"), "cannot write ", chart_, ": ", cause);
    }
    if (context.options.memory_budget || !chart_.empty()) {
      budget_.emplace(context.options.memory_budget.value_or(MemoryBudget::unlimited));
    }
  }

  /// The budget plans the first step without an earlier one to learn from, so the report is of the
  /// second.
  void end_step(bool last) {
    if (chart_.empty() || !budget_ || (++steps_ < 2 && !last)) return;
    const MemoryReport report = budget_->report();
    if (report.ops.empty() && !last) return;  // this rank has been idle
    context_.out() << '\n' << report << '\n';
    if (!report.ops.empty()) io::write_memory_chart(chart_, report);
    chart_.clear();
  }

 private:
  const Context& context_;
  std::string chart_;
  std::optional<MemoryBudget> budget_;
  Index steps_ = 0;
};

}  // namespace retape::detail::training
