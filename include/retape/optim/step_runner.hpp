// Carries out the updates of one optimizer step: at once, in turn while their blocks stream, or
// divided among ranks that then exchange the new weights.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "retape/optim/any_rule.hpp"

namespace retape::detail {

class StepRunner {
 public:
  /// This runs each rule's `prepare`, and changes nothing. `partial` is set from the first change
  /// on.
  StepRunner(std::vector<ParameterUpdate> updates, bool& partial)
      : updates_(std::move(updates)), partial_(&partial) {
    // The order does not depend on addresses, so it is the same on all ranks.
    std::vector<std::vector<ParameterUpdate>> groups;
    for (const ParameterUpdate& update : updates_) {
      const auto alike = std::ranges::find_if(groups, [&](const auto& group) {
        const ParameterUpdate& first = group.front();
        return update.kernel == first.kernel && update.slot->rule == first.slot->rule &&
               update.ranks() == first.ranks();
      });
      (alike != groups.end() ? *alike : groups.emplace_back()).push_back(update);
    }
    auto next = updates_.begin();
    for (const std::vector<ParameterUpdate>& group : groups) {
      batches_.emplace_back(next, group.size());
      next = std::ranges::copy(group, next).out;
    }
    for (const Batch batch : batches_) make_functors(batch);
  }

  /// What must be the same on every rank, since each computes weights for all.
  std::vector<std::string> description_for(const Ranks& ranks) const {
    std::uint64_t digest = 0;
    Index count = 0;
    double lr = 0;
    for (const ParameterUpdate& update : updates_) {
      if (update.ranks() != &ranks) continue;
      if (count == 0) lr = update.lr;
      for (const std::uint64_t word :
           {std::uint64_t{std::hash<std::string>()(update.parameter->shard()->name)},
            std::uint64_t{std::hash<std::string_view>()(update.slot->rule->name)},
            std::bit_cast<std::uint64_t>(update.lr),
            std::bit_cast<std::uint64_t>(update.weight_decay),
            static_cast<std::uint64_t>(update.step.number),
            std::uint64_t{update.parameter->gradient.cut() != nullptr}}) {
        digest = digest_term(digest + word, count);
      }
      ++count;
    }
    return {join(count, " gradients"), join("the rate ", lr),
            join("rules, rates, decays, step counts or set_grad calls with the hash ", digest)};
  }

  void run() {
    for (const ParameterUpdate& update : updates_) {
      follow_sharding(*update.slot, *update.parameter);
      // Running out of memory must not leave half a step. Blocks that stream make room for others.
      if (Pager::streaming() == nullptr) allocate(update);
    }
    // Rules that are written with ops can still throw, so they go first.
    for (const Batch batch : batches_) {
      if (batch.front().kernel->update_tensor == nullptr) continue;
      batch.front().ranks() != nullptr ? update_tensors_by_owner(batch) : update_tensors(batch);
    }
    for (const Batch batch : batches_) {
      if (batch.front().kernel->update_elements == nullptr) continue;
      batch.front().ranks() != nullptr ? update_ranges(batch) : update_elements(batch);
    }
    *partial_ = false;
  }

 private:
  /// A batch of element-wise updates is one parallel region on the CPU, and one launch on a GPU.
  using Batch = std::span<ParameterUpdate>;

  void make_functors(Batch batch) {
    const RuleKernel& kernel = *batch.front().kernel;
    if (kernel.make_functor == nullptr) return;
    std::byte* next = functors_.emplace_back(batch.size() * kernel.functor_bytes).data();
    for (ParameterUpdate& update : batch) {
      kernel.make_functor(update, next);
      update.functor = std::exchange(next, next + kernel.functor_bytes);
    }
  }

  static void allocate(const ParameterUpdate& update) {
    allocate_state(*update.slot, *update.parameter);
    update.parameter->make_writable();
  }

  /// Goes from the last parameter to the first. A norm has just read the last gradients, and the
  /// next forward pass starts with the first weights, so both find their blocks in memory.
  static void in_turn(Batch batch, const std::function<void(Batch)>& work) {
    for_streamed_runs(
        batch.size(),
        [&](std::size_t item, Blocks& blocks) {
          add_blocks(batch[batch.size() - 1 - item], blocks);
        },
        [&](std::size_t first, std::size_t end) {
          work(batch.subspan(batch.size() - end, end - first));
        });
  }

  void launch(Batch run) const {
    const UsingBlocks writing(Writes::anything);
    std::vector<UpdateTask> tasks;
    tasks.reserve(run.size());
    for (const ParameterUpdate& update : run) {
      allocate_state(*update.slot, *update.parameter);
      tasks.push_back(element_task(update));
    }
    *partial_ = true;
    for (const ParameterUpdate& update : run) ++update.slot->steps;
    run.front().kernel->update_elements(tasks, run.front().functor);
  }

  void update_elements(Batch batch) const {
    in_turn(batch, [&](Batch run) { launch(run); });
  }

  void update_tensors(Batch batch) const {
    in_turn(batch, [&](Batch run) {
      for (const ParameterUpdate& update : run) {
        const UsingBlocks writing(Writes::anything);
        allocate_state(*update.slot, *update.parameter);
        const Array weights = update.kernel->update_tensor(update, update.parameter->precise(),
                                                           update.parameter->gradient.snapshot());
        *partial_ = true;
        store_weights(update, weights);
      }
    });
  }

  /// Cuts the batch into the runs whose weights travel together, from the last to the first.
  static std::vector<Batch> groups_of(Batch batch, std::size_t most_bytes) {
    std::vector<Batch> groups;
    std::size_t bytes = 0;
    for (std::size_t k = batch.size(); k-- > 0;) {
      const ParameterState& parameter = *batch[k].parameter;
      const std::size_t own =
          static_cast<std::size_t>(parameter.shape.numel()) * parameter.type().element_bytes;
      if (groups.empty() || bytes + own > most_bytes ||
          groups.back().front().parameter->type() != parameter.type()) {
        groups.emplace_back();
        bytes = 0;
      }
      groups.back() = batch.subspan(k, groups.back().size() + 1);
      bytes += own;
    }
    return groups;
  }

  /// Each rank updates its range. A group's new weights travel while the next group is updated.
  void update_ranges(Batch batch) const {
    Ranks& ranks = *batch.front().ranks();
    const std::vector<Batch> groups = groups_of(batch, ranks.gather_bytes());
    const auto list = [&](std::size_t group, Blocks& blocks) {
      for (const ParameterUpdate& update : groups[group]) add_blocks(update, blocks);
    };
    ranks.transfer([&] {
      for_streamed_runs(groups.size(), list, [&](std::size_t first, std::size_t end) {
        std::function<void()> finish_last = [] {};
        for (const Batch group : std::span(groups).subspan(first, end - first)) {
          launch(group);
          std::vector<Array> values;
          for (const ParameterUpdate& update : group) values.push_back(update.parameter->value());
          std::exchange(finish_last, ranks.start_gather(std::move(values)))();
        }
        finish_last();
      });
    });
  }

  /// One rank has each tensor's state. In a round, the owners of several tensors work side by side.
  void update_tensors_by_owner(Batch batch) const {
    while (!batch.empty()) {
      std::set<int> owners;
      std::size_t count = 0;
      while (count < batch.size() && owners.insert(batch[count].slot->owner.value()).second)
        ++count;
      update_round(batch.first(count));
      batch = batch.subspan(count);
    }
  }

  void update_round(Batch round) const {
    Ranks& ranks = *round.front().ranks();
    const UsingBlocks writing(Writes::anything);
    const auto is_own = [&](const ParameterUpdate& update) {
      return update.slot->owner == ranks.rank();
    };
    Array weights;
    Array gradient;
    for (const ParameterUpdate& update : round) {
      // Every rank asks, since a rank answers only while it is at a collective.
      std::pair whole{update.parameter->precise(), update.parameter->gradient.snapshot()};
      if (is_own(update)) std::tie(weights, gradient) = std::move(whole);
    }
    *partial_ = true;
    ranks.sharing_failure([&] {
      const auto own = std::ranges::find_if(round, is_own);
      if (own == round.end()) return;
      allocate_state(*own->slot, *own->parameter);
      weights = own->kernel->update_tensor(*own, weights, gradient);
      weights.make_exclusive(MemoryKind::optimizer);
    });
    ranks.agree("the exchange of updated tensors", {});
    ranks.transfer([&] {
      for (const ParameterUpdate& update : round) {
        const Array result = is_own(update) ? weights
                                            : Array::allocate(update.parameter->gradient.type(),
                                                              update.parameter->shape);
        ranks.broadcast(result, update.slot->owner.value());
        store_weights(update, result);
      }
    });
  }

  std::vector<ParameterUpdate> updates_;
  std::vector<Batch> batches_;
  std::vector<std::vector<std::byte>> functors_;
  bool* partial_;
};

}  // namespace retape::detail
