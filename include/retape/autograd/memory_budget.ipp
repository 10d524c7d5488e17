#pragma once

#include <cstddef>

#include "retape/autograd/budget/enforcer.hpp"
#include "retape/autograd/memory_budget.hpp"

namespace retape {

RETAPE_INLINE MemoryBudget::MemoryBudget(std::size_t bytes)
    : enforcer_(detail::budget::BudgetEnforcer::of_thread()), bytes_(bytes) {
  enforcer_->add_limit(bytes);
}

RETAPE_INLINE MemoryBudget::~MemoryBudget() { enforcer_->remove_limit(bytes_); }

RETAPE_INLINE MemoryReport MemoryBudget::report() const { return enforcer_->report(); }

}  // namespace retape
