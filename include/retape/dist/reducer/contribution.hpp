// Accounts for this rank's micro-batches in the current step, and sums the accounts of all ranks.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "retape/dist/reducer/completions.hpp"

namespace retape::detail {

/// A summary of the micro-batches of a step, on one rank or on all.
struct StepHeader {
  double weight = 0;
  bool tracked = false;  ///< some loss with a weight was on the tape
  std::vector<bool> used;
  bool more_follow = false;  ///< the gradients are sharded, and some rank has another micro-batch
  bool weights_differ = false;
  bool order_unagreed = false;
};

/// Records which gradients this rank's micro-batches have written. Any other gradient would be
/// averaged as if it belonged to the step, so it is an error.
class Contribution {
 public:
  explicit Contribution(const Replicas& replicas) : replicas_(&replicas) { restart(); }

  bool empty() const { return own_.weight == 0; }

  /// Checks that nothing else has written or cleared a gradient since the last micro-batch.
  void resume() {
    require_current_for_training(replicas_->list(), "DataParallel", &ParameterState::replicated);
    for (std::size_t k = 0; k < replicas_->size(); ++k) {
      ParameterState& state = (*replicas_)[k];
      if (state.gradient.defined()) {
        // The step began without gradients, so only set_grad can have made a whole one since.
        if (begun_ && !state.gradient.cut() &&
            state.gradient.share() == GradientSum::Share::whole) {
          state.gradient.set_share(GradientSum::Share::pending);
          own_.used[k] = true;
        }
        refuse_foreign_gradient(k);
      } else if (own_.used[k]) {
        require(!state.trainable, "DataParallel", "the gradient of ", replicas_->description(k),
                " was cleared, or lost by freezing, in the middle of a step; to drop a step on "
                "purpose, call discard_step()");
      }
    }
  }

  void add(double weight, bool tracked, std::span<const Completion> completions) {
    begun_ = true;
    own_.weight += weight;
    own_.tracked = own_.tracked || tracked;
    for (const Completion& completion : completions) {
      if (completion.subject == Completion::collective) {
        ++collectives_;
      } else {
        own_.used[completion.subject] = true;
      }
    }
  }

  /// The parameters that this rank's micro-batches of the step have given a gradient.
  const std::vector<bool>& used() const { return own_.used; }

  /// How often this step's sharded gradients have been reduced.
  std::uint64_t rounds() const { return rounds_; }

  /// Notes that all ranks now have a range of the `used` gradients.
  void end_round(const std::vector<bool>& used) {
    ++rounds_;
    for (std::size_t k = 0; k < used.size(); ++k) own_.used[k] = own_.used[k] || used[k];
  }

  /// Returns the summary over all ranks. `digest` comes from DriftCheck, and `order_unagreed` from
  /// StaticGraph.
  StepHeader exchange(Group& group, std::string_view call, const std::vector<bool>& used,
                      bool more_follow, std::uint64_t digest, bool order_unagreed) const {
    StepHeader all{.used = std::vector<bool>(replicas_->size())};
    std::vector<bool> trainable_on_first;
    int rank = 0;
    for (const std::string& packet :
         group.exchange(call, pack(own_.weight, own_.tracked, used, more_follow,
                                   replicas_->trainable(), digest, order_unagreed, collectives_))) {
      StepHeader header;
      std::vector<bool> trainable;
      std::uint64_t digest_there = 0;
      std::uint64_t collectives_there = 0;
      unpack(packet, header.weight, header.tracked, header.used, header.more_follow, trainable,
             digest_there, header.order_unagreed, collectives_there);
      if (collectives_there != collectives_) {
        group.refuse(
            "DataParallel: only some ranks dropped micro-batches that went through an all_gather, "
            "whose backward has mixed the ranks' gradients; call discard_step() on every rank");
      }
      if (rank == 0) trainable_on_first = trainable;
      for (std::size_t k = 0; k < replicas_->size(); ++k) {
        if (header.used[k] && trainable[k]) all.used[k] = true;
        if (trainable[k] == trainable_on_first[k]) continue;
        group.refuse(join("DataParallel: ", replicas_->description(k), " is ",
                          trainable[k] ? "trainable" : "frozen", " on rank ", rank,
                          ", but not on rank 0"));
      }
      all.weight += header.weight;
      all.more_follow = all.more_follow || header.more_follow;
      all.tracked = all.tracked || header.tracked;
      all.weights_differ = all.weights_differ || digest_there != digest;
      all.order_unagreed = all.order_unagreed || header.order_unagreed;
      ++rank;
    }
    if (all.weight > 0 && !all.tracked && !all.more_follow) {
      group.refuse(
          "DataParallel: no rank's loss is on the tape: nothing behind it needs a gradient, or it "
          "was made under NoGrad");
    }
    return all;
  }

  void mark_gradients(GradientSum::Share share) const {
    for (std::size_t k = 0; k < replicas_->size(); ++k) {
      GradientSum& gradient = (*replicas_)[k].gradient;
      if (gradient.defined()) gradient.set_share(share);
    }
  }

  /// Marks the gradients of this step as stray, since they will never be reduced.
  void abandon() {
    for (std::size_t k = 0; k < replicas_->size(); ++k) {
      GradientSum& gradient = (*replicas_)[k].gradient;
      if (own_.used[k] && gradient.defined()) gradient.set_share(GradientSum::Share::stray);
    }
    restart();
  }

  void restart() {
    own_ = StepHeader{.used = std::vector<bool>(replicas_->size())};
    collectives_ = 0;
    rounds_ = 0;
    begun_ = false;
  }

 private:
  void refuse_foreign_gradient(std::size_t k) const {
    const GradientSum::Share share = (*replicas_)[k].gradient.share();
    if (share == GradientSum::Share::pending && own_.used[k]) return;
    fail("DataParallel", replicas_->description(k),
         share == GradientSum::Share::whole
             ? " still has the gradient of an earlier step; call zero_grad() between steps, and "
               "accumulate() for all micro-batches but the last"
             : " has a gradient from a failed step, or from a backward pass that was not this "
               "DataParallel's; call zero_grad() first");
  }

  const Replicas* replicas_;
  StepHeader own_;
  bool begun_ = false;
  std::uint64_t rounds_ = 0;
  std::uint64_t collectives_ = 0;  ///< how many this step has run; equal on all ranks
};

}  // namespace retape::detail
