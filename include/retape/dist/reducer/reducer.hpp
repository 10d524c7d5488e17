// Runs one step of data parallelism. Each rank plans its backward pass, the ranks agree on the step
// in one header, and each then runs its plan with the buckets' collectives inserted. If
// gradients are sharded, each micro-batch has such a round, since no rank keeps a whole gradient.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "retape/autograd/backward/backward_pass.hpp"
#include "retape/dist/reducer/bucket_schedule.hpp"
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
  require(!batch.options.create_graph, "DataParallel",
          "the ranks' mean gradient cannot be differentiated; take this rank's with rt::grad and "
          "create_graph, and give the final loss to the DataParallel");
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
          bool static_graph, std::size_t bucket_bytes, bool shards_gradients)
      : world_(world),
        group_(&group_of(world)),
        replicas_(&replicas),
        contribution_(replicas),
        buckets_(replicas, bucket_bytes, shards_gradients),
        drift_(replicas),
        number_(number),
        shards_gradients_(shards_gradients) {
    if (static_graph) static_graph_.emplace(replicas);
  }

  const Schedule& schedule() const { return schedule_; }
  Buckets& buckets() { return buckets_; }
  bool ever_used(std::size_t parameter) const { return buckets_.ever_used(parameter); }

  void accumulate(const MicroBatch& batch) {
    abandon_after_group_error();
    if (shards_gradients_) return abandoning_on_failure([&] { run_round(batch, true); });
    const OpenGathers& gathers = gathers_of(world_);
    const auto work = [&] { run_locally(prepare(batch, true).plan, nullptr); };
    // Without an open gather, accumulating is not a collective, so a failure cannot be shared here.
    abandoning_on_failure([&] { gathers.empty() ? work() : group_->sharing_failure(work); });
  }

  double backward(MicroBatch batch) {
    abandon_after_group_error();
    double total_weight = 0;
    abandoning_on_failure([&] {
      total_weight = (shards_gradients_ ? run_last_rounds(batch) : run_last_pass(batch)).weight;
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

  StepHeader run_last_pass(MicroBatch& batch) {
    GradientBackup backup;
    std::optional<Pass> pass;
    StepHeader all;
    try {
      pass = group_->sharing_failure([&] { return prepare_last(batch, backup); });
      all = agree(*pass, contribution_.used(), false);
    } catch (...) {
      backup.restore();
      throw;
    }
    backup = {};
    group_->transfer([&] { reduce(std::move(*pass), all, nullptr); });
    return all;
  }

  /// A rank with fewer micro-batches than the others runs empty rounds.
  StepHeader run_last_rounds(MicroBatch& batch) {
    for (;; batch.weight = 0) {
      StepHeader all = run_round(batch, false);
      if (!all.more_follow) return all;
    }
  }

  /// Adds one micro-batch of each rank to the sharded gradients. Meanwhile their ranges are set
  /// aside, so that the pass has whole gradients of its own.
  StepHeader run_round(const MicroBatch& batch, bool more_follow) {
    std::vector<Array> parts(replicas_->size());
    std::vector<bool> used(replicas_->size());
    Pass pass = group_->sharing_failure([&] {
      Pass planned = prepare(batch, more_follow);
      for (std::size_t k = 0; k < parts.size(); ++k) {
        GradientSum& gradient = (*replicas_)[k].gradient;
        if (gradient.cut()) parts[k] = gradient.set_aside();
        used[k] = gradient.defined();
      }
      for (Completion& completion : planned.completions) {
        if (completion.subject != Completion::collective) used[completion.subject] = true;
        if (planned.plan.traits.runs_early) completion.steps_done = 0;
      }
      if (planned.plan.traits.runs_early) {
        run_pass(std::exchange(planned.plan.backward, BackwardPlan({}, std::nullopt)), {},
                 &planned.early);
      }
      check_before_header(planned);
      return planned;
    });
    StepHeader all = agree(pass, used, more_follow);
    group_->transfer([&] { reduce(std::move(pass), all, &parts); });
    for (std::size_t k = 0; k < parts.size(); ++k) {
      ParameterState& state = (*replicas_)[k];
      if (parts[k].defined()) state.gradient.set_part(std::move(parts[k]), state.shard());
    }
    contribution_.end_round(all.used);
    contribution_.mark_gradients(GradientSum::Share::pending);
    return all;
  }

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
      Schedule early = std::move(pass.early);
      std::vector<Completion> done = std::move(pass.completions);
      for (Completion& completion : done) completion.steps_done = 0;
      run_locally(std::move(pass.plan), &early);
      batch.weight = 0;
      pass = prepare(batch, false);
      pass.early = std::move(early);
      pass.completions.insert(pass.completions.begin(), done.begin(), done.end());
    }
    check_before_header(pass);
    return pass;
  }

  void check_before_header(Pass& pass) {
    if (static_graph_) static_graph_->refuse_difference();
    if (group_->size() == 1 || contribution_.rounds() > 0) return;
    // On a GPU both wait for the step before this one, while this step's forward pass is queued.
    checks_.check();
    pass.digest_of_weights = drift_.digest_without_waiting();
  }

  StepHeader agree(const Pass& pass, const std::vector<bool>& used, bool more_follow) {
    const std::string round =
        shards_gradients_ ? join("micro-batch ", contribution_.rounds() + 1, " in ") : "";
    StepHeader all = contribution_.exchange(
        *group_, join(round, "step ", steps_ + 1, " of DataParallel number ", number_), used,
        more_follow, pass.digest_of_weights, static_graph_ && static_graph_->needs_agreement());
    if (all.weights_differ) compare_replicas();
    if (static_graph_ && all.order_unagreed) static_graph_->agree(*group_);
    return all;
  }

  /// Checks a micro-batch and plans its pass, without changing any gradient.
  Pass prepare(const MicroBatch& batch, bool more_follow) {
    check_micro_batch(batch);
    contribution_.resume();
    if (Pager::active != nullptr) buckets_.discard_unused();
    if (static_graph_ && contribution_.empty()) static_graph_->restart_step();
    const PassTraits traits{more_follow, batch.options.retain_graph, current_budget() != nullptr};
    Pass pass{plan_jointly(world_, seed_of(batch), traits), {}};

    const Traced event("completions", "schedule");
    pass.completions = completions_of(pass.plan.backward, *replicas_);
    if (static_graph_ && batch.weight > 0) static_graph_->observe(pass.completions);
    contribution_.add(batch.weight, batch.seeded(), pass.completions);
    return pass;
  }

  void run_locally(JointPlan plan, Schedule* schedule) {
    run_pass(std::move(plan.backward), {}, schedule);
    contribution_.mark_gradients(GradientSum::Share::pending);
  }

  /// `parts` is null unless gradients are sharded.
  void reduce(Pass pass, const StepHeader& all, std::vector<Array>* parts) {
    BackwardPlan& plan = pass.plan.backward;
    buckets_.ensure_layout(*group_, all.used, pass.completions);
    // The weight is also 0 if all gradients came from set_grad.
    BucketTraffic traffic(group_->communicator(), *replicas_, all.used,
                          all.more_follow ? 0 : all.weight, parts);
    {
      const Traced event("launch points", "schedule");
      // Until its wait, a bucket's memory can be neither freed nor offloaded.
      const bool frees = parts != nullptr || Pager::streaming() != nullptr;
      const std::size_t in_flight = !frees                ? no_limit
                                    : group_->size() == 1 ? 0
                                                          : 4 * buckets_.bucket_bytes();
      plan.steps = with_buckets(plan.steps, pass.completions, buckets_.all(), replicas_->size(),
                                traffic, in_flight);
    }
    run_pass(std::move(plan), [&] { traffic.poll(); }, &pass.early);
    schedule_ = std::move(pass.early);
    for (std::size_t k = 0; parts != nullptr && k < parts->size(); ++k) {
      if (!all.used[k] && (*parts)[k].defined()) traffic.divide((*parts)[k], k);
    }
    if (group_->size() > 1 && !all.more_follow) checks_.share(group_->communicator(), *replicas_);
  }

  /// The steps that have run are added to `schedule`, if that is not null.
  void run_pass(BackwardPlan plan, const std::function<void()>& after_step, Schedule* schedule) {
    BackwardPass pass = [&] {
      const Traced event("lifetimes", "schedule");
      return BackwardPass(std::move(plan));
    }();
    // A leaf outside the replicas gets this rank's gradient alone, which no optimizer may take.
    for (Leaf* leaf : pass.graph().leaves()) {
      if (leaf->trainable) leaf->gradient.set_share(GradientSum::Share::stray);
    }
    pass.run(after_step);
    if (schedule != nullptr) pass.describe(*schedule);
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
  bool shards_gradients_;
  std::uint64_t steps_ = 0;
  std::uint64_t failures_ = 0;
};

}  // namespace retape::detail
