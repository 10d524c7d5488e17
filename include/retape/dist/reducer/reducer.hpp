// Runs one step of data parallelism. Each rank plans its backward pass, the ranks agree on the step
// in one header, and each then runs its plan with the buckets' all-reduces inserted.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "retape/autograd/backward/backward_pass.hpp"
#include "retape/dist/reducer/bucket_schedule.hpp"
#include "retape/dist/reducer/bucket_traffic.hpp"
#include "retape/dist/reducer/contribution.hpp"
#include "retape/dist/reducer/drift_check.hpp"
#include "retape/dist/reducer/joint_plan.hpp"
#include "retape/dist/reducer/shared_checks.hpp"
#include "retape/dist/reducer/static_graph.hpp"

namespace retape::detail {

inline Seed seed_of(const MicroBatch& batch) {
  if (!batch.seeded()) return {};
  return {batch.loss.edge, batch.make_seed(batch.loss.shape(), "backward", batch.weight),
          batch.weight};
}

inline void check_micro_batch(const MicroBatch& batch) {
  check_options(batch.options);
  require(batch.weight >= 0 && std::isfinite(batch.weight), "DataParallel",
          "a loss's weight must be finite and not negative, but it is ", batch.weight);
  if (batch.weight == 0) return;
  require(batch.loss.array.defined(), "DataParallel", "an undefined loss needs weight 0");
  require(batch.loss.shape().numel() == 1, "DataParallel", "a loss must be a single element, not ",
          batch.loss.shape());
}

class Reducer {
 public:
  /// `number` distinguishes this reducer's headers from those of the world's other reducers.
  Reducer(const dist::World& world, std::uint64_t number, const Replicas& replicas,
          bool static_graph, std::size_t bucket_bytes)
      : world_(world),
        group_(&group_of(world)),
        replicas_(&replicas),
        contribution_(replicas),
        buckets_(replicas, bucket_bytes),
        drift_(replicas),
        number_(number) {
    if (static_graph) static_graph_.emplace(replicas);
  }

  const Schedule& schedule() const { return schedule_; }
  Buckets& buckets() { return buckets_; }
  bool ever_used(std::size_t parameter) const { return buckets_.ever_used(parameter); }

  void accumulate(const MicroBatch& batch) {
    abandon_after_group_error();
    const OpenGathers& gathers = gathers_of(world_);
    const auto work = [&] { run_locally(prepare(batch, true).plan); };
    // Without an open gather, accumulating is not a collective, so a failure cannot be shared here.
    abandoning_on_failure([&] { gathers.empty() ? work() : group_->sharing_failure(work); });
  }

  double backward(MicroBatch batch) {
    abandon_after_group_error();
    double total_weight = 0;
    abandoning_on_failure([&] {
      GradientBackup backup;
      std::optional<Pass> pass;
      StepHeader all;
      try {
        pass = group_->sharing_failure([&] { return prepare_last(batch, backup); });
        all = agree(pass->digest_of_weights);
      } catch (...) {
        backup.restore();
        throw;
      }
      backup = {};
      group_->transfer([&] { reduce(std::move(*pass), all); });
      total_weight = all.weight;
    });
    contribution_.mark_gradients(GradientSum::Share::whole);
    contribution_.restart();
    ++steps_;
    return total_weight;
  }

  void check_replicas() {
    if (group_->size() == 1) return;
    require_agreement(*group_, "check_replicas", {join("DataParallel number ", number_)});
    compare_replicas();
  }

  void abandon_step() { contribution_.abandon(); }

 private:
  struct Pass {
    JointPlan plan;
    std::vector<Completion> completions;
    Schedule early{};  ///< the steps that ran before the step's header
    std::uint64_t digest_of_weights = 0;
  };

  void compare_replicas() {
    group_->sharing_failure([&] { drift_.digest(); });
    drift_.compare(*group_);
  }

  void abandon_after_group_error() {
    if (std::exchange(failures_, group_->failures()) == group_->failures()) return;
    abandon_step();
    drift_.forget_started();
  }

  void abandoning_on_failure(const auto& work) {
    try {
      work();
    } catch (...) {
      abandon_step();
      throw;
    }
  }

  /// Prepares the step's last pass. If a budget makes a pass run before the header, `backup` first
  /// receives the gradients, so that a failure can restore them.
  Pass prepare_last(MicroBatch& batch, GradientBackup& backup) {
    Pass pass = prepare(batch, false);
    if (pass.plan.traits.more_follow && pass.plan.traits.budgeted) {
      for (std::size_t k = 0; k < replicas_->size(); ++k) backup.add((*replicas_)[k].gradient);
    }
    // An open gather makes every pass a collective, so a rank with fewer micro-batches than the
    // others runs empty passes.
    while (pass.plan.traits.more_follow) {
      Schedule early = describe(pass.plan.backward.steps, {}, *replicas_, std::move(pass.early));
      std::vector<Completion> done = std::move(pass.completions);
      for (Completion& completion : done) completion.steps_done = 0;
      run_locally(std::move(pass.plan));
      batch.weight = 0;
      pass = prepare(batch, false);
      pass.early = std::move(early);
      pass.completions.insert(pass.completions.begin(), done.begin(), done.end());
    }
    if (static_graph_) static_graph_->refuse_difference();
    if (group_->size() == 1) return pass;
    // On a GPU both wait for the step before this one, while this step's forward pass is queued.
    checks_.check();
    pass.digest_of_weights = drift_.digest_without_waiting();
    return pass;
  }

  StepHeader agree(std::uint64_t digest_of_weights) {
    StepHeader all = contribution_.exchange(
        *group_, join("step ", steps_ + 1, " of DataParallel number ", number_), digest_of_weights,
        static_graph_ && static_graph_->needs_agreement());
    if (all.weights_differ) compare_replicas();
    if (static_graph_ && all.order_unagreed) static_graph_->agree(*group_);
    return all;
  }

  /// Checks a micro-batch and plans its pass, without changing any gradient.
  Pass prepare(const MicroBatch& batch, bool more_follow) {
    check_micro_batch(batch);
    contribution_.resume();
    if (static_graph_ && contribution_.empty()) static_graph_->restart_step();
    const PassTraits traits{more_follow, batch.options.retain_graph, current_budget() != nullptr};
    Pass pass{plan_jointly(world_, seed_of(batch), traits), {}};

    const Traced event("completions", "schedule");
    pass.completions = completions_of(pass.plan.backward, *replicas_);
    if (static_graph_ && batch.weight > 0) static_graph_->observe(pass.completions);
    contribution_.add(batch.weight, batch.seeded(), pass.completions);
    return pass;
  }

  void run_locally(JointPlan plan) {
    run_pass(std::move(plan.backward), {});
    contribution_.mark_gradients(GradientSum::Share::pending);
  }

  void reduce(Pass pass, const StepHeader& all) {
    BackwardPlan& plan = pass.plan.backward;
    buckets_.ensure_layout(*group_, all.used, pass.completions);
    {
      const Traced event("launch points", "schedule");
      plan.steps = with_launches(plan.steps, pass.completions, buckets_.all(), all.used);
      schedule_ = describe(plan.steps, buckets_.all(), *replicas_, std::move(pass.early));
    }
    BucketTraffic traffic(group_->communicator(), *replicas_, all.used, all.weight);
    run_pass(std::move(plan), [&](const Step& step) {
      if (step.kind == Step::Kind::bucket) traffic.launch(buckets_.all()[step.bucket]);
      traffic.poll();
    });
    traffic.finish();
    if (group_->size() > 1) checks_.share(group_->communicator(), *replicas_);
  }

  void run_pass(BackwardPlan plan, const std::function<void(const Step&)>& after_step) {
    BackwardPass pass = [&] {
      const Traced event("lifetimes", "schedule");
      return BackwardPass(std::move(plan));
    }();
    // A leaf outside the replicas gets this rank's gradient alone, which no optimizer may take.
    for (Leaf* leaf : pass.graph().leaves()) {
      if (leaf->trainable) leaf->gradient.set_share(GradientSum::Share::stray);
    }
    pass.run(after_step);
    Access::state(world_)->gathers.forget_finished();  // so that their part of the tape goes now
  }

  dist::World world_;
  Group* group_;
  const Replicas* replicas_;
  Contribution contribution_;
  Buckets buckets_;
  DriftCheck drift_;
  SharedChecks checks_;
  std::optional<StaticGraph> static_graph_;
  Schedule schedule_;
  std::uint64_t number_;
  std::uint64_t steps_ = 0;
  std::uint64_t failures_ = 0;
};

}  // namespace retape::detail
