// The error of a budget that cannot be met.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "retape/core/bytes.hpp"

namespace retape::detail {

/// Others who must fail with this thread: its fellow ranks.
class RefusalAudience {
 public:
  using Tell = std::function<void(const std::string& message)>;

  /// It listens for as long as the result lives.
  static std::shared_ptr<RefusalAudience> enrol(Tell tell) {
    auto audience = std::make_shared<RefusalAudience>(std::move(tell));
    std::erase_if(enrolled(), [](const auto& earlier) { return earlier.expired(); });
    enrolled().push_back(audience);
    return audience;
  }

  static void tell_latest(const std::string& message) {
    std::erase_if(enrolled(), [](const auto& earlier) { return earlier.expired(); });
    if (!enrolled().empty()) enrolled().back().lock()->tell_(message);
  }

  explicit RefusalAudience(Tell tell) : tell_(std::move(tell)) {}

 private:
  static std::vector<std::weak_ptr<RefusalAudience>>& enrolled() {
    thread_local std::vector<std::weak_ptr<RefusalAudience>> all;
    return all;
  }

  Tell tell_;
};

struct Refusal {
  std::string subject;  ///< such as "op 'linear' in module 'head'"
  std::size_t needed;
  std::size_t limit;
  std::string reason;
};

[[noreturn]] inline void refuse(const Refusal& refusal) {
  const std::string message =
      join("MemoryBudget: ", refusal.subject, " needs ", readable_bytes(refusal.needed), " (",
           refusal.needed, " bytes), but the budget is ", readable_bytes(refusal.limit), "; ",
           refusal.reason);
  RefusalAudience::tell_latest(message);
  throw Error(message);
}

}  // namespace retape::detail
