// The steps that start the collectives of one pass's buckets and wait for them, and that turn the
// sums into means.
#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "retape/autograd/backward/step.hpp"
#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/dist/reducer/buckets.hpp"
#include "retape/dist/sharding/rank_major.hpp"

namespace retape::detail {

class BucketTraffic {
 public:
  /// `used` says which parameters have a gradient on any rank. The sums are divided by `weight`,
  /// unless that is 0. `parts` is null unless gradients are sharded, and then has this rank's range
  /// of each sum over the earlier micro-batches.
  BucketTraffic(dist::Communicator& communicator, const Replicas& replicas,
                const std::vector<bool>& used, double weight, std::vector<Array>* parts)
      : communicator_(&communicator),
        replicas_(&replicas),
        used_(&used),
        weight_(weight),
        parts_(parts) {}

  /// Gives the bucket the next number of this pass. Returns false if none of its members is used.
  bool add(const Bucket& bucket) {
    Work work{.bucket = &bucket};
    for (const std::size_t k : bucket.members) {
      if (!(*used_)[k]) continue;
      work.members.push_back(k);
      work.bytes += Block::of_gradient((*replicas_)[k]).bytes;
    }
    if (work.members.empty()) return false;
    if (parts_ == nullptr) work.bytes = bucket.flat.storage->bytes();
    works_.push_back(std::move(work));
    return true;
  }

  std::size_t bytes(std::size_t number) const { return works_[number].bytes; }

  Step launch_step(std::size_t number) {
    std::vector<Block> blocks;
    for (const std::size_t k : works_[number].members) {
      if (blocks.empty() || parts_ != nullptr)
        blocks.push_back(Block::of_gradient((*replicas_)[k]));
    }
    return Step::beside(
        {std::move(blocks), [this, number] { launch(works_[number]); },
         [this, number](Schedule& schedule) { describe_launch(number, schedule); }});
  }

  Step wait_step(std::size_t number) {
    std::vector<Block> blocks;
    if (parts_ == nullptr) blocks.push_back(Block::of(works_[number].bucket->flat.storage));
    for (const std::size_t k : works_[number].members) {
      if (parts_ != nullptr && (*parts_)[k].defined())
        blocks.push_back(Block::of((*parts_)[k].storage));
    }
    return Step::beside({std::move(blocks), [this, number] { wait(number); },
                         [number](Schedule& schedule) {
                           schedule.steps.push_back({Schedule::Action::wait, "wait", {}, number});
                         }});
  }

  /// Lets the collectives make progress. MPI moves nothing unless it is called.
  void poll() {
    while (ended_ < launched_ && communicator_->test(works_[ended_].ticket)) note_end();
  }

  void divide(const Array& sum, std::size_t member) const {
    if (weight_ == 1 || weight_ == 0) return;
    const UsingBlocks writing(Writes::anything);
    const GradientSpan span{sum.address(), sum.shape().numel()};
    (*replicas_)[member].kernels->scale({&span, 1}, 1 / weight_);
  }

 private:
  struct Work {
    const Bucket* bucket;
    std::vector<std::size_t> members{};  ///< those that are used
    std::size_t bytes = 0;
    dist::Communicator::Ticket ticket = 0;
    double start = 0;
    std::optional<PinnedBlock> pin{};
    std::optional<RankMajor> buffer{};
  };

  void launch(Work& work) {
    work.start = current_trace != nullptr ? current_trace->now() : 0;
    std::vector<Array> gradients;
    for (const std::size_t k : work.members) {
      ParameterState& state = (*replicas_)[k];
      state.gradient.writable(state.shape);  // zeros, if this rank has none
      if (parts_ != nullptr) gradients.push_back(state.gradient.set_aside());
    }
    if (parts_ == nullptr) {
      work.pin.emplace(work.bucket->flat.storage);
      work.ticket = communicator_->all_reduce(numbers_of(work.bucket->flat), dist::ReduceOp::sum);
    } else {
      RankMajor& buffer = work.buffer.emplace(std::move(gradients), communicator_->rank(),
                                              communicator_->size(), MemoryKind::gradient);
      buffer.pack_and_release();
      work.ticket = communicator_->reduce_scatter(numbers_of(buffer.buffer()), buffer.counts(1));
    }
    ++launched_;
  }

  void wait(std::size_t number) {
    Work& work = works_[number];
    if (ended_ == number) {
      const Traced event("wait for buckets", "communication");
      communicator_->wait(work.ticket, join(work.buffer ? "the reduce-scatter" : "the all-reduce",
                                            " of bucket ", number));
      note_end();
    }
    if (!work.buffer) {
      divide(work.bucket->flat, work.members.front());
      work.pin.reset();
      return;
    }
    for (std::size_t n = 0; n < work.members.size(); ++n) {
      const Array term = work.buffer->own_range(n);
      Array& part = (*parts_)[work.members[n]];
      if (part.defined()) {
        term.add_to(part);
      } else {
        part = term.copied(*term.type, MemoryKind::gradient);
      }
      divide(part, work.members[n]);
      safe_point();
      if (Pager* pager = Pager::streaming()) pager->offload(*part.storage);
    }
    work.buffer.reset();
  }

  void note_end() {
    if (current_trace != nullptr) {
      record_event({.name = join("bucket ", ended_),
                    .category = "communication",
                    .module = {},
                    .start = works_[ended_].start,
                    .concurrent = true});
    }
    ++ended_;
  }

  void describe_launch(std::size_t number, Schedule& schedule) const {
    const Work& work = works_[number];
    Schedule::Bucket row{.parameters = {}, .bytes = work.bytes, .launch = schedule.steps.size()};
    for (const std::size_t k : parts_ != nullptr ? work.members : work.bucket->members) {
      row.parameters.push_back(replicas_->name(k));
    }
    schedule.steps.push_back({Schedule::Action::communicate,
                              parts_ != nullptr ? "reduce_scatter" : "all_reduce",
                              {},
                              number});
    schedule.buckets.push_back(std::move(row));
  }

  dist::Communicator* communicator_;
  const Replicas* replicas_;
  const std::vector<bool>* used_;
  double weight_;
  std::vector<Array>* parts_;
  std::vector<Work> works_;
  std::size_t launched_ = 0;
  std::size_t ended_ = 0;
};

}  // namespace retape::detail
