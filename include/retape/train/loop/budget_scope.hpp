// The memory budget of a run, and the report of where a step's memory goes.
#pragma once

#include <cerrno>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <system_error>

#include "retape/autograd/memory_limit.hpp"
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

  /// Returns false if there is no MemoryLimit, or this rank has had no backward pass to plan.
  bool print_plan() const {
    const MemoryLimit* const limit = MemoryLimit::current();
    std::optional<MemoryPlan> plan = limit != nullptr ? limit->plan() : std::nullopt;
    if (!plan) return false;
    plan->micro_batches = context_.options.accum_steps;
    std::istringstream lines(join(*plan));
    const char* label = "memory      ";
    for (std::string line; std::getline(lines, line); label = "            ")
      context_.out() << label << line << '\n';
    return true;
  }

  /// The budget plans the first step without an earlier one to learn from, so the report is of the
  /// second.
  void end_step(bool last) {
    if (chart_.empty() || !budget_ || (++steps_ < 2 && !last)) return;
    MemoryReport report = budget_->report();
    if (report.plan) report.plan->micro_batches = context_.options.accum_steps;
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
