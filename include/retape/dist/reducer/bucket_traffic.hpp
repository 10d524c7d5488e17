#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "retape/dist/reducer/buckets.hpp"

namespace retape::detail {

/// The buckets of one step, from their launch to the mean gradients.
class BucketTraffic {
 public:
  /// `used`: which parameters have a gradient on any rank.
  BucketTraffic(dist::Communicator& communicator, const Replicas& replicas,
                const std::vector<bool>& used, double total_weight)
      : communicator_(&communicator),
        replicas_(&replicas),
        used_(&used),
        total_weight_(total_weight) {}

  void launch(const Bucket& bucket) {
    const double start = current_trace != nullptr ? current_trace->now() : 0;
    for (const std::size_t k : bucket.members) {
      ParameterState& state = (*replicas_)[k];
      if ((*used_)[k]) state.gradient.writable(state.shape);  // zeros, if this rank has none
    }
    flights_.push_back(
        {&bucket, communicator_->all_reduce(numbers_of(bucket.flat), dist::ReduceOp::sum), start});
  }

  /// MPI moves nothing unless it is called.
  void poll() {
    while (landed_ < flights_.size() && communicator_->test(flights_[landed_].ticket)) land();
  }

  void finish() {
    {
      const Traced event("wait for buckets", "communication");
      while (landed_ < flights_.size()) {
        communicator_->wait(flights_[landed_].ticket, join("the all-reduce of bucket ", landed_));
        land();
      }
    }
    for (const Flight& flight : flights_) divide(*flight.bucket);
  }

 private:
  struct Flight {
    const Bucket* bucket;
    dist::Communicator::Ticket ticket;
    double start;
  };

  void land() {
    if (current_trace != nullptr) {
      record_event({.name = join("bucket ", landed_),
                    .category = "communication",
                    .module = {},
                    .start = flights_[landed_].start,
                    .concurrent = true});
    }
    ++landed_;
  }

  void divide(const Bucket& bucket) const {
    if (total_weight_ == 1) return;
    const GradientSpan span{bucket.flat.address(), bucket.flat.shape().numel()};
    (*replicas_)[bucket.members.front()].kernels->gradients->scale({&span, 1}, 1 / total_weight_);
  }

  dist::Communicator* communicator_;
  const Replicas* replicas_;
  const std::vector<bool>* used_;
  double total_weight_;
  std::vector<Flight> flights_;
  std::size_t landed_ = 0;
};

}  // namespace retape::detail
