// The instructions that a backward pass consists of. Each declares what it reads, writes and
// allocates. Lifetimes, the memory forecast and the placing of transfers go by those declarations.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "retape/autograd/backward/graph.hpp"
#include "retape/autograd/diagnostics/schedule.hpp"

namespace retape::detail {

/// Memory that outlives a step, and that a MemoryLimit may keep on a slower tier between its uses.
struct Block {
  std::weak_ptr<Storage> storage{};       ///< weak, since a reference would force copies on write
  const GradientSum* gradient = nullptr;  ///< in place of a storage that may not exist yet
  std::size_t bytes = 0;

  static Block of(const std::shared_ptr<Storage>& storage) {
    return {storage, nullptr, storage->bytes()};
  }

  static Block of_gradient(const Leaf& leaf) {
    if (leaf.gradient.home().defined()) return of(leaf.gradient.home().storage);
    return {{},
            &leaf.gradient,
            static_cast<std::size_t>(leaf.shape.numel()) * leaf.gradient.type().element_bytes};
  }

  /// Null if it does not exist now.
  std::shared_ptr<Storage> find() const {
    if (gradient == nullptr) return storage.lock();
    return gradient->cut() ? nullptr : gradient->total().storage;
  }

  const void* identity() const {
    return gradient != nullptr ? static_cast<const void*>(gradient) : storage.lock().get();
  }
};

/// A step that is no op's: the start of a transfer or of a collective, or the wait for one. It
/// touches no value of the tape, and no budget counts what it allocates.
struct SideStep {
  std::vector<Block> blocks;  ///< those that it reads or writes
  std::function<void()> run;
  /// Adds the step to a schedule, once it has run.
  std::function<void(Schedule& schedule)> describe;
};

/// A list of steps is valid if each value that a step reads is either kept by the tape or
/// written by an earlier step.
struct Step {
  enum class Kind : std::uint8_t {
    recompute,  ///< run the entry's forward again
    backward,   ///< pass the gradients of the entry's outputs to its inputs
    side,
  };

  static Step beside(SideStep step) {
    return {Kind::side, nullptr, std::make_shared<const SideStep>(std::move(step))};
  }

  template <class Use>
  void for_each_read(const Graph& graph, const Use& use) const {
    switch (kind) {
      case Kind::recompute:
        for (const Operand& input : entry->inputs) {
          if (input.value) use(*input.value);
        }
        return;
      case Kind::backward:
        return graph.for_each_read(*entry, use);
      case Kind::side:
        return;
    }
  }

  /// The step allocates each value that it writes.
  template <class Use>
  void for_each_write(const Use& use) const {
    if (kind != Kind::recompute) return;
    for (const Value& output : entry->outputs) use(output);
  }

  /// What it allocates and frees again. A backward step's share is measured by a rehearsal.
  std::size_t scratch_bytes() const { return kind == Kind::recompute ? entry->scratch_bytes : 0; }

  /// Lists the weights and offloaded values that it reads, and the gradients that it adds to.
  std::vector<Block> blocks(const Graph& graph) const {
    if (kind == Kind::side) return side->blocks;
    std::vector<Block> blocks;
    const auto add = [&](const std::shared_ptr<Storage>& storage) {
      if (storage && storage->page() != nullptr) blocks.push_back(Block::of(storage));
    };
    for_each_read(graph, [&](const Value& value) { add(value.kept); });
    for (int i = 0; i < entry->input_count(); ++i) {
      const Operand& input = entry->inputs[i];
      if (kind == Kind::recompute || graph.reads(*entry).has_input(i)) add(input.array.storage);
      if (kind == Kind::backward && input.edge.leaf() != nullptr && graph.wants(input.edge)) {
        blocks.push_back(Block::of_gradient(*input.edge.leaf()));
      }
    }
    return blocks;
  }

  void describe(Schedule& schedule) const {
    if (kind == Kind::side) return side->describe(schedule);
    using Action = Schedule::Action;
    const Action action = entry->operation->is_collective() ? Action::communicate
                          : kind == Kind::recompute         ? Action::recompute
                                                            : Action::compute;
    schedule.steps.push_back(
        {action, std::string(entry->operation->name()), entry->origin.module()});
  }

  Kind kind;
  Entry* entry = nullptr;
  std::shared_ptr<const SideStep> side{};
};

}  // namespace retape::detail
