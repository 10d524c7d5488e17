#pragma once

#include <memory>
#include <utility>

#include "retape/autograd/budget/enforcer.hpp"
#include "retape/autograd/memory_limit.hpp"

namespace retape {

RETAPE_INLINE MemoryLimit::MemoryLimit(std::size_t bytes, detail::CachingAllocator& device,
                                       std::shared_ptr<detail::Tier> tier)
    : enforcer_(detail::budget::BudgetEnforcer::of_thread()),
      pager_(&detail::Pager::of(device)),
      bytes_(bytes) {
  enforcer_->set_planner(
      std::make_unique<detail::budget::LimitPlanner>(bytes, device, std::move(tier)));
  current_ = this;
}

RETAPE_INLINE MemoryLimit::~MemoryLimit() {
  current_ = nullptr;
  enforcer_->set_planner(nullptr);
}

RETAPE_INLINE std::optional<MemoryPlan> MemoryLimit::plan() const { return enforcer_->plan(); }

RETAPE_INLINE MemoryReport MemoryLimit::report() const { return enforcer_->report(); }

RETAPE_INLINE std::size_t MemoryLimit::bytes_written() const { return pager_->traffic().written; }

RETAPE_INLINE std::size_t MemoryLimit::bytes_read() const { return pager_->traffic().read; }

}  // namespace retape
