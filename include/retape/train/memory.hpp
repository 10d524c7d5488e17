// --memory-budget and --memory-report.
#pragma once

#include <cerrno>
#include <fstream>
#include <iostream>
#include <optional>
#include <string>
#include <system_error>

#include <retape/frontend.hpp>
#include <retape/io/memory_chart.hpp>

#include "retape/train/options.hpp"

namespace trainer {

class Memory {
 public:
  Memory(const Options& options, const rt::dist::World& world)
      : chart_(world.rank() == 0 ? options.memory_report : "") {
    if (!chart_.empty()) {
      rt::require(std::ofstream(chart_, std::ios::app).good(), "--memory-report", "cannot write ",
                  chart_, ": ", std::generic_category().message(errno));
    }
    if (options.memory_budget || !chart_.empty()) {
      budget_.emplace(options.memory_budget.value_or(rt::MemoryBudget::unlimited));
    }
  }

  /// The first step has no earlier one to learn from, so the second is reported.
  void end_step(bool last) {
    if (chart_.empty() || !budget_ || (++steps_ < 2 && !last)) return;
    const rt::MemoryReport report = budget_->report();
    if (report.ops.empty() && !last) return;  // this rank has been idle
    std::cout << '\n' << report << '\n';
    if (!report.ops.empty()) rt::io::write_memory_chart(chart_, report);
    chart_.clear();
  }

 private:
  std::string chart_;
  std::optional<rt::MemoryBudget> budget_;
  Index steps_ = 0;
};

}  // namespace trainer
