// The public handle of a memory budget. With RETAPE_COMPILED, a program parses nothing of
// budget/ or planner/.
#pragma once

#include <cstddef>
#include <memory>

#include "retape/autograd/diagnostics/memory_report.hpp"
#include "retape/core/allocator.hpp"

namespace retape {

namespace detail::budget {
class BudgetEnforcer;
}  // namespace detail::budget

/// While in scope, the calling thread's activations, their gradients and all scratch stay within so
/// many bytes on each device: the tape drops values, and backward recomputes them bit for bit. What
/// cannot fit throws. Keep one budget for many steps, since it reuses the plans of those that
/// repeat.
class [[nodiscard]] MemoryBudget {
 public:
  /// A budget of this size drops nothing, but still reports.
  static constexpr std::size_t unlimited = detail::no_limit;

  explicit MemoryBudget(std::size_t bytes);
  MemoryBudget(const MemoryBudget&) = delete;
  MemoryBudget& operator=(const MemoryBudget&) = delete;
  ~MemoryBudget();

  std::size_t bytes() const { return bytes_; }

  /// Describes the last backward pass, and the forward pass before it.
  MemoryReport report() const;

 private:
  std::shared_ptr<detail::budget::BudgetEnforcer> enforcer_;
  std::size_t bytes_;
};

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/autograd/memory_budget.ipp"
#endif
