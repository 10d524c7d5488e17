#pragma once

#include <cstddef>
#include <memory>
#include <numeric>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/autograd/tape/budget_hooks.hpp"
#include "retape/dist/group/packet.hpp"
#include "retape/dist/group/region.hpp"
#include "retape/dist/group/world_state.hpp"
#include "retape/dist/ops/all_gather.hpp"

namespace retape::detail {

/// The op behind `all_gather`. Its second input is an empty leaf, which keeps the op on the tape
/// even if this rank's rows need no gradient. The op's backward must run then too, because the
/// other ranks wait for this rank's part of their gradients.
class GatherOperation final : public Operation {
 public:
  GatherOperation(const dist::World& world, OpenGathers::Number number, std::vector<Index> rows)
      : world_(Access::state(world)), number_(number), rows_(std::move(rows)) {}

  std::string_view name() const override { return "all_gather"; }
  bool is_collective() const override { return true; }

  void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
               void* /*workspace*/) const override {
    const std::shared_ptr<WorldState> world = world_.lock();
    dist::Communicator& communicator = world->group.communicator();
    const Array& whole = outputs[0];
    inputs[0].array.copy_to(part_of(whole, communicator.rank()));
    communicator.wait(
        communicator.all_gather(bytes_of(whole), counts(whole, whole.type->element_bytes)), name());
  }

  void backward(BackwardFrame& frame) const override {
    const std::shared_ptr<WorldState> world = world_.lock();
    require(world != nullptr, name(), "its World was destroyed before backward");
    Group& group = world->group;
    const Array& gradient = frame.output_gradient(0);
    const Array sum = gradient.copied(gradient.type->widened());
    if (!rehearsing()) reduce_scatter(group, sum);
    if (frame.inputs[0].gradient != nullptr) frame.give(0, part_of(sum, group.rank()));
    if (frame.inputs[1].gradient != nullptr) frame.give(1, Array::allocate(*sum.type, {0}));
  }

 private:
  void reduce_scatter(Group& group, const Array& sum) const {
    const std::string call = join("the backward of all_gather number ", number_);
    group.exchange_scheduled_header(call);
    group.transfer([&] {
      dist::Communicator& communicator = group.communicator();
      communicator.wait(communicator.reduce_scatter(numbers_of(sum), counts(sum, 1)), call);
    });
  }

  Array part_of(const Array& whole, int rank) const {
    return Window{0, std::reduce(rows_.begin(), rows_.begin() + rank), rows_[rank]}.of(whole);
  }

  std::vector<std::size_t> counts(const Array& whole, std::size_t per_element) const {
    const auto per_row = static_cast<std::size_t>(whole.shape().with(0, 1).numel()) * per_element;
    std::vector<std::size_t> result;
    for (const Index rows : rows_) result.push_back(static_cast<std::size_t>(rows) * per_row);
    return result;
  }

  std::weak_ptr<WorldState> world_;  // the world owns this op while the gather is open
  OpenGathers::Number number_;
  std::vector<Index> rows_;
};

}  // namespace retape::detail

namespace retape::detail {

RETAPE_INLINE Variable all_gather(const dist::World& world, Variable x) {
  Group& group = group_of(world);
  group.sharing_failure([&] {
    require(x.shape().rank() > 0, "all_gather", "tensors are joined along dim 0, but shape ",
            x.shape(), " has no dimensions");
  });
  if (!grad_enabled) x = {x.array, {}, {}};
  if (group.size() == 1) return x;

  OpenGathers& gathers = gathers_of(world);
  const std::string call = join("all_gather of ", *x.array.type, " with rows of shape ",
                                x.shape().slice(1, x.shape().rank()));
  std::vector<Index> rows;
  std::set<OpenGathers::Number> used;
  bool tracked = false;
  bool budgeted = false;
  for (const std::string& packet : group.exchange(
           call, pack(x.shape()[0], x.tracked(), gathers.in_use(), current_budget() != nullptr))) {
    bool tracked_there = false;
    bool budgeted_there = false;
    std::vector<OpenGathers::Number> used_there;
    unpack(packet, rows.emplace_back(), tracked_there, used_there, budgeted_there);
    tracked = tracked || tracked_there;
    budgeted = budgeted || budgeted_there;
    used.insert(used_there.begin(), used_there.end());
  }
  gathers.keep_only(used);

  const ArrayType& type = *x.array.type;
  Array whole;
  const auto allocate = [&] {
    whole = allocate_output("all_gather", type,
                            x.shape().with(0, std::reduce(rows.begin(), rows.end())));
  };
  if (budgeted) {  // a failed allocation must reach the other ranks before they start
    group.sharing_failure(allocate);
    group.exchange("the allocation of an all_gather's result");
  } else {
    group.transfer(allocate);
  }

  const OpenGathers::Number number = gathers.next_number();
  Variable result;
  group.transfer([&] {
    Variable token{Array::allocate(type, {0}), {}, {}};
    if (tracked) token.edge.node = std::make_shared<Leaf>(type, token.shape());
    const ScopedValue recording(grad_enabled, true);
    run(std::make_unique<GatherOperation>(world, number, std::move(rows)), {x, token}, {&whole, 1},
        {&result, 1});
  });
  if (tracked) gathers.add(number, result.edge);
  return result;
}

}  // namespace retape::detail
