// Runs the all-reduces of one step's buckets, and turns the sums into means.
#pragma once

#include <cstddef>
#include <vector>

#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/dist/reducer/buckets.hpp"

namespace retape::detail {

/// The buckets of one step, from their launch to the mean gradients.
class BucketTraffic {
 public:
  /// `used` says which parameters have a gradient on any rank.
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
    in_flight_.push_back(
        {&bucket, communicator_->all_reduce(numbers_of(bucket.flat), dist::ReduceOp::sum), start});
  }

  /// Lets the all-reduces make progress. MPI moves nothing unless it is called.
  void poll() {
    while (finished_ < in_flight_.size() && communicator_->test(in_flight_[finished_].ticket)) {
      finish_oldest();
    }
  }

  void finish() {
    {
      const Traced event("wait for buckets", "communication");
      while (finished_ < in_flight_.size()) {
        communicator_->wait(in_flight_[finished_].ticket,
                            join("the all-reduce of bucket ", finished_));
        finish_oldest();
      }
    }
    for (const Work& work : in_flight_) divide(*work.bucket);
  }

 private:
  struct Work {
    const Bucket* bucket;
    dist::Communicator::Ticket ticket;
    double start;
  };

  void finish_oldest() {
    if (current_trace != nullptr) {
      record_event({.name = join("bucket ", finished_),
                    .category = "communication",
                    .module = {},
                    .start = in_flight_[finished_].start,
                    .concurrent = true});
    }
    ++finished_;
  }

  void divide(const Bucket& bucket) const {
    if (total_weight_ == 1 || total_weight_ == 0) return;  // 0 if all came from set_grad
    const GradientSpan span{bucket.flat.address(), bucket.flat.shape().numel()};
    (*replicas_)[bucket.members.front()].kernels->scale({&span, 1}, 1 / total_weight_);
  }

  dist::Communicator* communicator_;
  const Replicas* replicas_;
  const std::vector<bool>* used_;
  double total_weight_;
  std::vector<Work> in_flight_;
  std::size_t finished_ = 0;
};

}  // namespace retape::detail
