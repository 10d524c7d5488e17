// The public handle of a limit on all the memory of a process. docs/memory-limit.md is its manual.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>

#include "retape/autograd/memory_budget.hpp"
#include "retape/core/tier.hpp"

namespace retape {

struct MemoryLimitOptions {
  /// The folder of a CPU's spill file. The default is $TMPDIR, or else /var/tmp.
  std::string spill_dir{};
};

/// While in scope, the process stays within so many bytes: of resident memory on a CPU, and of
/// tensors on a GPU. What does not fit is recomputed or offloaded, bit for bit, and a step that
/// cannot fit throws. Make it before the model, on the thread that trains.
class [[nodiscard]] MemoryLimit {
 public:
  /// For a GPU, pass `Cuda{}` last.
  template <DeviceTag Device = Cpu>
  explicit MemoryLimit(std::size_t bytes, const MemoryLimitOptions& options = {},
                       Device /*device*/ = {})
      : MemoryLimit(bytes, detail::Backend<Device>::allocator(),
                    detail::Backend<Device>::make_tier(options.spill_dir)) {}
  MemoryLimit(const MemoryLimit&) = delete;
  MemoryLimit& operator=(const MemoryLimit&) = delete;
  ~MemoryLimit();

  /// The calling thread's limit, or null.
  static const MemoryLimit* current() { return current_; }

  std::size_t bytes() const { return bytes_; }

  /// Says what is kept, recomputed and offloaded. It is empty before the first backward pass.
  std::optional<MemoryPlan> plan() const;

  /// Describes the last backward pass and the forward pass before it, with the plan.
  MemoryReport report() const;

  /// What has been written to the slower tier so far, and read from it or from a model's file.
  std::size_t bytes_written() const;
  std::size_t bytes_read() const;

 protected:
  MemoryLimit(std::size_t bytes, detail::CachingAllocator& device,
              std::shared_ptr<detail::Tier> tier);

 private:
  static inline thread_local const MemoryLimit* current_ = nullptr;

  std::shared_ptr<detail::budget::BudgetEnforcer> enforcer_;
  const detail::Pager* pager_;
  std::size_t bytes_;
};

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/autograd/memory_limit.ipp"
#endif
