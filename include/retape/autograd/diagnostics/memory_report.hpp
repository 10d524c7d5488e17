// The figures that `MemoryBudget::report()` returns.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "retape/autograd/diagnostics/memory_plan.hpp"
#include "retape/core/allocator.hpp"
#include "retape/core/bytes.hpp"

namespace retape {

/// Where the memory of one forward and backward pass went. It prints as two tables.
struct MemoryReport {
  enum class Pass : std::uint8_t { forward, recompute, backward };

  struct Op {
    Pass pass;
    std::string name;
    std::string module;      ///< empty if unknown
    std::size_t peak_bytes;  ///< the most that counted against the budget while it ran
    double cost;             ///< the static estimate of its time, in operations
  };

  /// The bytes of the results of one module's ops.
  struct Module {
    std::string name;
    std::size_t saved_bytes = 0;       ///< read by backward
    std::size_t kept_bytes = 0;        ///< in memory when backward began
    std::size_t recomputed_bytes = 0;  ///< counted as often as they were made again
  };

  std::size_t budget_bytes = 0;
  std::size_t peak_bytes = 0;              ///< measured, in both passes
  std::size_t backward_bytes = 0;          ///< measured, in backward
  std::size_t planned_backward_bytes = 0;  ///< backward's peak as it was predicted
  std::size_t working_bytes = 0;           ///< the part of that in gradients under way and scratch
  std::size_t parameter_bytes = 0;
  std::size_t gradient_bytes = 0;
  std::size_t optimizer_bytes = 0;
  std::vector<Op> ops{};             ///< in the order in which they ran
  std::vector<Module> modules{};     ///< in forward's order
  std::optional<MemoryPlan> plan{};  ///< set under a MemoryLimit

  /// The total cost of that pass's ops.
  double cost(Pass pass) const;
};

/// Prints the report. Modules whose paths differ only in their numbers share a row.
std::ostream& operator<<(std::ostream& out, const MemoryReport& report);

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/autograd/diagnostics/memory_report.ipp"
#endif
