// The check behind the `static_graph` option.
#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "retape/dist/reducer/completions.hpp"

namespace retape::detail {

/// Requires every backward pass with a weight, on every rank, to complete its gradients in the
/// order of the first pass. Freezing or unfreezing a parameter makes the next pass the first.
class StaticGraph {
 public:
  explicit StaticGraph(const Replicas& replicas) : replicas_(&replicas) {}

  /// Notes a difference without throwing it, since only a header can make all ranks throw.
  void observe(std::span<const Completion> completions) {
    follow_freezing();
    Order order;
    for (const Completion& completion : completions) order.push_back(completion.subject);
    if (!first_) first_ = order;
    if (difference_.empty()) difference_ = difference(order, *first_, "the first backward pass");
  }

  void restart_step() { difference_.clear(); }

  void refuse_difference() const { require(difference_.empty(), "static_graph", difference_); }

  /// Whether the ranks still have to compare their first passes. Ranks may differ in the answer, so
  /// it travels in the step's header.
  bool needs_agreement() {
    follow_freezing();
    return !agreed_;
  }

  /// Compares the ranks' first passes, and throws on all ranks if they differ.
  void agree(Group& group) {
    agreed_ = false;
    const std::vector<std::string> packets =
        group.exchange("the check of static_graph", first_ ? pack(*first_) : std::string());
    const auto model = std::ranges::find_if_not(packets, &std::string::empty);
    if (model == packets.end()) return;
    const auto expected = unpacked<Order>(*model);
    first_.reset();
    for (std::size_t rank = 0; rank < packets.size(); ++rank) {
      if (packets[rank].empty() || packets[rank] == *model) continue;
      group.refuse(join("rank ", rank, ": static_graph: ",
                        difference(unpacked<Order>(packets[rank]), expected,
                                   join("the pass of rank ", model - packets.begin()))));
    }
    first_ = expected;
    agreed_ = true;
  }

 private:
  using Order = std::vector<std::size_t>;

  void follow_freezing() {
    if (std::exchange(trainable_, replicas_->trainable()) == trainable_) return;
    first_.reset();
    agreed_ = false;
  }

  std::string difference(const Order& order, const Order& expected,
                         const std::string& other) const {
    if (order == expected) return {};
    const auto name = [&](std::size_t subject) {
      return subject == Completion::collective ? "an all_gather" : replicas_->description(subject);
    };
    const auto surplus = [](const Order& more, const Order& fewer) {
      return std::ranges::find_if(more, [&](std::size_t subject) {
        return std::ranges::count(more, subject) > std::ranges::count(fewer, subject);
      });
    };
    const std::string advice = "; a graph that changes needs static_graph off";
    if (const auto missing = surplus(expected, order); missing != expected.end()) {
      return join(name(*missing), " is missing from this backward pass, but is in ", other, advice);
    }
    if (const auto added = surplus(order, expected); added != order.end()) {
      return join(name(*added), " is in this backward pass, but not in ", other, advice);
    }
    const auto [here, there] = std::ranges::mismatch(order, expected);
    return join(name(*here), " completes before ", name(*there),
                " in this backward pass, but after it in ", other, advice);
  }

  const Replicas* replicas_;
  std::vector<bool> trainable_;
  std::optional<Order> first_;
  bool agreed_ = false;
  std::string difference_;
};

}  // namespace retape::detail
