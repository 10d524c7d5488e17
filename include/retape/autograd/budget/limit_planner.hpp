// The planning of a MemoryLimit. It gives the thread's budget its size, and tells the pager what
// stays. It plans at the first backward pass, and again when a step needs more than any before.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <utility>

#include "retape/autograd/budget/backward_model.hpp"
#include "retape/autograd/budget/budget_error.hpp"
#include "retape/autograd/diagnostics/memory_plan.hpp"
#include "retape/autograd/planner/division.hpp"

namespace retape::detail::budget {

class LimitPlanner {
 public:
  LimitPlanner(std::size_t bytes, CachingAllocator& device, std::shared_ptr<Tier> tier)
      : bytes_(bytes), device_(&device), pager_(&Pager::of(device)) {
    pager_->begin(bytes, std::move(tier));
  }
  LimitPlanner(const LimitPlanner&) = delete;
  LimitPlanner& operator=(const LimitPlanner&) = delete;
  ~LimitPlanner() { pager_->end(); }

  const CachingAllocator& device() const { return *device_; }
  std::size_t activation_budget() const { return division_.activations; }

  /// Forward offloads saved values for as long as the activations are above this.
  std::size_t offload_above() const {
    if (division_.total[Holding::saved] == 0) return no_limit;
    return division_.activations - std::min(division_.activations, working_bytes_);
  }

  /// Before the first plan, activations get all the room that costs no write. That changes as the
  /// model is built and loaded.
  void follow_blocks() {
    const std::tuple situation{pager_->blocks_made(), pager_->overhead(), blocks_of_an_op()};
    if (is_planned_ || std::exchange(followed_, situation) == situation) return;
    const ByHolding bytes = pager_->census().bytes;
    const std::size_t all = room(pager_->overhead());
    const std::size_t taken = bytes[Holding::weights] + bytes[Holding::gradients] +
                              bytes[Holding::state] + bytes[Holding::fixed] +
                              std::min(bytes[Holding::frozen], all / 3);
    division_.activations = std::max(grown_to_, std::min(taken < all ? all - taken : all / 4,
                                                         all - std::min(all, blocks_of_an_op())));
  }

  /// Raises the budget to `needed` at the expense of the blocks. Returns false if there is no room.
  bool grow(std::size_t needed) {
    if (!fits(needed)) return false;
    grown_to_ = std::max(grown_to_, needed);
    const std::size_t ample = needed + needed / 32;
    const std::size_t budget = fits(ample) ? ample : needed;
    if (!is_planned_) {
      division_.activations = budget;
      return true;
    }
    Division grown = Divider(needs_, room(pager_->overhead()), pager_->tier())
                         .with(budget, division_.total[Holding::saved]);
    grown.recompute_cost = division_.recompute_cost;
    adopt(grown);
    return true;
  }

  /// Whether this pass, or the process around it, is larger than what the plan was made for.
  bool needs_plan(const Graph& graph) {
    pager_->measure_overhead();
    if (is_planned_) pager_->warn_if_passed();
    if (!is_planned_ || tape_bytes(graph) > planned_tape_bytes_) return true;
    std::size_t change = pager_->overhead() - planned_overhead_;
    const ByHolding bytes = upkeep_of(graph).first;
    for (std::size_t k = 0; k < holdings; ++k)
      change += bytes[k] - std::min(bytes[k], needs_.bytes[k]);
    return change > bytes_ / 64;
  }

  /// Notes what the pass needs, without deciding anything.
  void survey(const BackwardPlan& plan, const BackwardModel& model,
              std::span<const Footprint> footprints) {
    std::tie(needs_.bytes, update_bytes_) = upkeep_of(plan.graph);
    needs_.blocks_of_an_op = blocks_of_an_op();
    for (const Step& step : plan.steps) {
      std::size_t bytes = 0;
      for (const Block& block : step.blocks(plan.graph)) {
        bytes += block.bytes;
        needs_.largest_block = std::max(needs_.largest_block, block.bytes);
      }
      needs_.blocks_of_an_op = std::max(needs_.blocks_of_an_op, bytes);
    }
    if (tape_bytes(plan.graph) < planned_tape_bytes_) return;  // the largest pass decides
    working_bytes_ = 0;
    for (const Footprint& footprint : footprints)
      working_bytes_ = std::max(working_bytes_, footprint.peak);
    needs_.least_activations =
        limit_that_suffices(model.problem,
                            model.ideal_start(std::max(working_bytes_, grown_to_), true))
            .first;
    needs_.all_activations = std::max(needs_.least_activations, model.bytes_without_dropping());
    needs_.forward_cost = model.problem.graph.total_cost;
  }

  std::size_t least_activations() const { return needs_.least_activations; }

  /// Whether a step with so many bytes of activations is within the limit. The overhead is that of
  /// the first plan, since its reserve is there for what comes later.
  bool fits(std::size_t activations) const {
    return room_for(activations) <= room(first_overhead_.value_or(pager_->overhead()));
  }

  /// Call it after `survey`. No budget will be above `most`.
  void plan(const Graph& graph, const BackwardModel& model, std::size_t most) {
    const auto cost_within = [&](std::size_t budget) -> std::optional<double> {
      const Start start = model.ideal_start(budget, true);
      const std::optional<RecomputePlan> answer = Search(model.problem, start).run(0);
      return answer ? std::optional(answer->cost) : std::nullopt;
    };
    adopt(Divider(needs_, room(pager_->overhead()), pager_->tier()).best(cost_within, most));
    is_planned_ = true;
    planned_tape_bytes_ = std::max(planned_tape_bytes_, tape_bytes(graph));
    planned_overhead_ = pager_->overhead();
    if (!first_overhead_) first_overhead_ = planned_overhead_;
  }

  /// The limit that it names has a margin. The overhead differs from run to run, since the resident
  /// part of the libraries depends on the page cache, and a larger limit lets more batches be made
  /// ahead.
  [[noreturn]] void refuse(std::size_t activations, bool saw_whole_pass) const {
    pager_->measure_overhead();
    pager_->note_refusal();
    const std::size_t tensors = room_for(activations) + unmovable_bytes();
    std::size_t enough =
        (tensors + tensors / 16) / 31 * 32 + 32 + pager_->overhead() + pager_->overhead() / 4;
    if (pager_->overhead() > 0) enough += enough / 32;
    const std::string size =
        enough > 16_MiB ? join((enough + 1_MiB - 1) / 1_MiB, "MiB") : join(enough, " bytes");
    throw_limit_error(join(
        "MemoryLimit: ", readable_bytes(bytes_), " is too little, and ", size,
        saw_whole_pass ? " is enough for this batch" : " is needed so far; later ops may need more",
        " (in a trainer, --max-memory). With all else recomputed or offloaded, tensors take ",
        readable_bytes(tensors), " at once, and the program and its data ",
        readable_bytes(pager_->overhead())));
  }

  std::optional<MemoryPlan> description() const {
    if (!is_planned_) return std::nullopt;
    const auto share = [&](Holding holding) {
      return MemoryPlan::Share{division_.staying[holding], division_.away(holding)};
    };
    return MemoryPlan{
        .limit_bytes = bytes_,
        .overhead_bytes = planned_overhead_,
        .window_bytes = division_.window,
        .weights = share(Holding::weights),
        .frozen_weights = {division_.staying[Holding::fixed] + division_.staying[Holding::frozen],
                           division_.away(Holding::fixed) + division_.away(Holding::frozen)},
        .gradients = share(Holding::gradients),
        .optimizer_state = share(Holding::state),
        .activations = {division_.activations, division_.away(Holding::saved)},
        .recomputation = division_.recompute_cost / std::max(needs_.forward_cost, 1.0),
        .tier = pager_->tier().name(),
        .model_file_bytes = division_.away(Holding::frozen)};
  }

 private:
  static std::size_t tape_bytes(const Graph& graph) {
    std::size_t bytes = 0;
    for (const std::shared_ptr<Entry>& entry : graph.entries()) {
      for (const Value& value : entry->outputs) bytes += value.bytes();
    }
    return bytes;
  }

  /// The long-lived blocks as they will be after the optimizer's step, and the most that one
  /// parameter's update uses.
  std::pair<ByHolding, std::size_t> upkeep_of(const Graph& graph) const {
    Upkeep all;
    for (const Leaf* leaf : graph.leaves()) {
      if (!leaf->trainable || leaf->upkeep == nullptr ||
          &leaf->gradient.type().allocator() != device_)
        continue;
      const Upkeep upkeep = leaf->upkeep(*leaf);
      all = {all.missing_master + upkeep.missing_master, all.gradient + upkeep.gradient,
             all.state + upkeep.state, std::max(all.update, upkeep.update)};
    }
    ByHolding bytes = pager_->census().bytes;
    bytes[Holding::weights] += all.missing_master;
    bytes[Holding::gradients] = std::max(bytes[Holding::gradients], all.gradient);
    bytes[Holding::state] = std::max(bytes[Holding::state], all.state);
    bytes[Holding::saved] = 0;
    return {bytes, all.update};
  }

  /// Small blocks, other threads' tensors, and the rounding of sizes.
  std::size_t unmovable_bytes() const {
    const std::size_t movable = pager_->census().in_memory + device_->thread_bytes();
    return device_->in_use() - std::min(device_->in_use(), movable);
  }

  std::size_t room(std::size_t overhead) const {
    const std::size_t all = Pager::room_in(bytes_, overhead);
    return all - std::min(all, unmovable_bytes());
  }

  /// Backward's steps leave out what only forward reads, such as a frozen embedding.
  std::size_t blocks_of_an_op() const {
    return std::max(needs_.blocks_of_an_op, pager_->most_weights_at_once());
  }

  std::size_t room_for(std::size_t activations) const {
    return std::max(activations + blocks_of_an_op(), update_bytes_);
  }

  void adopt(const Division& division) {
    if (division.writes()) {
      std::size_t written = division.window;
      for (std::size_t k = 0; k < holdings; ++k) written += division.total[k] - division.staying[k];
      pager_->tier().reserve(written - division.away(Holding::frozen));
    }
    division_ = division;
    pager_->set_plan(division.total, division.staying, division.window);
  }

  std::size_t bytes_;
  CachingAllocator* device_;
  Pager* pager_;
  StepNeeds needs_;
  Division division_;
  bool is_planned_ = false;
  std::size_t update_bytes_ = 0;
  std::size_t working_bytes_ = 0;  // the most in gradients under way and scratch
  std::size_t grown_to_ = 0;       // a budget that a step has turned out to need
  std::size_t planned_tape_bytes_ = 0;
  std::size_t planned_overhead_ = 0;
  std::optional<std::size_t> first_overhead_;
  std::tuple<std::uint64_t, std::size_t, std::size_t> followed_{
      -1, 0, 0};  // what `follow_blocks` last saw
};

}  // namespace retape::detail::budget
