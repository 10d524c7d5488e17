// A GPU reports a bad index late, and holds back its own optimizer until then. The gradients have
// been mixed by that time, so the other ranks' GPUs must hold back theirs too.
#pragma once

#include <cstddef>
#include <utility>
#include <vector>

#include "retape/autograd/tape/budget_hooks.hpp"
#include "retape/core/late_errors.hpp"
#include "retape/dist/reducer/replicas.hpp"

namespace retape::detail {

class SharedChecks {
 public:
  /// Queues the exchange between the GPUs. It is part of a step's traffic.
  void share(dist::Communicator& communicator, const Replicas& replicas) {
    const OutsideBudget records;
    for (std::size_t k = 0; k < replicas.size() && !verdict_; ++k) {
      const auto gather = [&](void* all, std::size_t bytes_each) {
        const std::vector<std::size_t> counts(communicator.size(), bytes_each);
        const dist::Communicator::Region region{all, bytes_each * counts.size(),
                                                dist::Communicator::Type::byte,
                                                replicas[k].type().device};
        communicator.wait(communicator.all_gather(region, counts), "the exchange of bad indices");
      };
      verdict_ =
          replicas[k].kernels->share_checks(communicator.rank(), communicator.size(), gather);
    }
  }

  /// Waits for the last exchange, and throws if this rank had a bad index before it. It does so
  /// even if that error has been thrown already, since the other ranks may not have seen it.
  void check() {
    if (!verdict_) return;
    try {
      std::exchange(verdict_, {})(nullptr);
    } catch (const OtherRankError&) {  // NOLINT(bugprone-empty-catch): that rank tells the cause
    }
  }

 private:
  Download verdict_;
};

}  // namespace retape::detail
