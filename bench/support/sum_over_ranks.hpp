#pragma once

#include <span>

#include <retape/dist/communicator.hpp>

namespace bench {

/// One bucket's all-reduce, from its launch to its end.
inline void sum_over_ranks(retape::dist::Communicator& communicator, std::span<float> bucket) {
  const retape::dist::Communicator::Region region{bucket.data(), bucket.size(),
                                                  retape::dist::Communicator::Type::float32};
  communicator.wait(communicator.all_reduce(region, retape::dist::ReduceOp::sum), "a bucket");
}

}  // namespace bench
