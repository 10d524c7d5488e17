#pragma once

#include <concepts>
#include <cstddef>
#include <memory>

#include "retape/autograd/budget/keeper.hpp"

namespace retape {

/// While in scope, the calling thread's activations, their gradients and all scratch stay within so
/// many bytes on each device: the tape drops values, and backward recomputes them bit for bit. What
/// cannot fit throws. Keep one for many steps, since it learns from those that repeat.
class [[nodiscard]] MemoryBudget {
 public:
  /// Drops nothing, but still reports.
  static constexpr std::size_t unlimited = detail::no_limit;

  template <std::same_as<void> Deferred = void>
  explicit MemoryBudget(std::size_t bytes)
      : keeper_(detail::budget::Keeper<Deferred>::of_thread()), bytes_(bytes) {
    keeper_->add_limit(bytes);
  }
  MemoryBudget(const MemoryBudget&) = delete;
  MemoryBudget& operator=(const MemoryBudget&) = delete;
  ~MemoryBudget() { keeper_->remove_limit(bytes_); }

  std::size_t bytes() const { return bytes_; }

  /// Of the last backward pass, and the forward pass before it.
  MemoryReport report() const { return keeper_->report(); }

 private:
  std::shared_ptr<detail::budget::Keeper<>> keeper_;
  std::size_t bytes_;
};

}  // namespace retape
