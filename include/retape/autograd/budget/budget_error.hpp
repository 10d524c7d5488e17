// The error of a budget that cannot be met, and the way in which other ranks learn of it.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "retape/core/bytes.hpp"

namespace retape::detail {

/// Is told of a budget's error before the thread throws it. A DataParallel uses one to make all
/// ranks fail together.
class BudgetErrorListener {
 public:
  using Callback = std::function<void(const std::string& message)>;

  /// The callback listens for as long as the result lives. Only the thread's latest listener is
  /// called.
  static std::shared_ptr<BudgetErrorListener> add(Callback callback) {
    auto listener = std::make_shared<BudgetErrorListener>(std::move(callback));
    std::erase_if(listeners(), [](const auto& earlier) { return earlier.expired(); });
    listeners().push_back(listener);
    return listener;
  }

  static void notify_latest(const std::string& message) {
    std::erase_if(listeners(), [](const auto& earlier) { return earlier.expired(); });
    if (!listeners().empty()) listeners().back().lock()->callback_(message);
  }

  explicit BudgetErrorListener(Callback callback) : callback_(std::move(callback)) {}

 private:
  static std::vector<std::weak_ptr<BudgetErrorListener>>& listeners() {
    thread_local std::vector<std::weak_ptr<BudgetErrorListener>> all;
    return all;
  }

  Callback callback_;
};

struct BudgetShortage {
  std::string subject;  ///< such as "op 'linear' in module 'head'"
  std::size_t needed;
  std::size_t limit;
  std::string reason;
};

[[noreturn]] inline void throw_limit_error(const std::string& message) {
  BudgetErrorListener::notify_latest(message);
  throw Error(message);
}

[[noreturn]] inline void throw_budget_error(const BudgetShortage& shortage) {
  throw_limit_error(join("MemoryBudget: ", shortage.subject, " needs ",
                         readable_bytes(shortage.needed), " (", shortage.needed,
                         " bytes), but the budget is ", readable_bytes(shortage.limit), "; ",
                         shortage.reason));
}

}  // namespace retape::detail
