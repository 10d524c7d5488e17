// Divides the room under a MemoryLimit between activations and long-lived blocks. It weighs
// recomputing against offloading by their estimated time, but writes to a disk only if nothing else
// fits. Like the rest of this folder it sees only numbers.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <functional>
#include <optional>
#include <tuple>
#include <vector>

#include "retape/core/pager.hpp"

namespace retape::detail::budget {

/// What one training step needs.
struct StepNeeds {
  ByHolding bytes{};
  std::size_t largest_block = 0;
  std::size_t blocks_of_an_op = 0;  ///< the most that one op uses at once
  std::size_t least_activations = 0;
  std::size_t all_activations = 0;  ///< with no more recomputation than checkpoints ask for
  double forward_cost = 0;
};

struct Division {
  std::size_t activations = 0;  ///< their budget
  ByHolding total{};
  ByHolding staying{};
  std::size_t window = 0;
  double recompute_cost = 0;

  std::size_t away(Holding holding) const { return total[holding] - staying[holding]; }

  bool writes() const {
    return away(Holding::weights) + away(Holding::gradients) + away(Holding::state) +
               away(Holding::fixed) + away(Holding::saved) >
           0;
  }
};

class Divider {
 public:
  Divider(const StepNeeds& needs, std::size_t room, const Tier& tier)
      : needs_(&needs), room_(room), tier_(&tier) {}

  /// Fills the room that these activations leave, in the order of `Holding`.
  Division with(std::size_t activations, std::size_t saved_away = 0) const {
    Division division{activations, needs_->bytes, needs_->bytes};
    division.total[Holding::saved] = saved_away;
    division.staying[Holding::saved] = 0;
    const std::size_t rest = less(room_, activations);
    if (saved_away == 0 && rest >= all_blocks()) return division;

    // A narrow window is better than a write.
    const bool spares_writes = saved_away == 0 && rest >= written_blocks() + narrowest_window();
    division.window = std::min(usual_window(), spares_writes ? rest - written_blocks() : rest);
    std::size_t left = rest - division.window;
    for (std::size_t& bytes : division.staying) left -= bytes = std::min(bytes, left);
    return division;
  }

  /// `cost_within` gives the cost of recomputing within a budget, or nothing if no plan fits it. No
  /// budget will be above `most`.
  Division best(const std::function<std::optional<double>(std::size_t)>& cost_within,
                std::size_t most) const {
    const std::size_t least = std::min(needs_->least_activations, most);
    most = std::clamp(less(room_, needs_->blocks_of_an_op), least, most);
    const double unbounded_cost = cost_within(no_limit / 4).value_or(0);
    std::optional<Division> best;
    const auto consider = [&](Division division, double cost) {
      division.recompute_cost = cost;
      if (!best || rank(division) < rank(*best)) best = division;
    };
    for (const std::size_t budget : budgets(least, most)) {
      if (const auto cost = cost_within(budget)) consider(with(budget), *cost);
      if (budget < needs_->all_activations) {
        consider(with(budget, needs_->all_activations - budget), unbounded_cost);
      }
    }
    return best ? *best : with(least);
  }

 private:
  static std::size_t less(std::size_t bytes, std::size_t part) {
    return bytes - std::min(bytes, part);
  }

  /// The blocks that could leave memory only by a write.
  std::size_t written_blocks() const {
    const ByHolding& bytes = needs_->bytes;
    return bytes[Holding::weights] + bytes[Holding::gradients] + bytes[Holding::state] +
           bytes[Holding::fixed];
  }

  std::size_t all_blocks() const { return written_blocks() + needs_->bytes[Holding::frozen]; }
  std::size_t usual_window() const {
    return std::max(needs_->largest_block, room_ / 16) + room_ / 16;
  }
  std::size_t narrowest_window() const {
    return std::min(needs_->blocks_of_an_op, needs_->bytes[Holding::frozen]);
  }

  /// The budgets at which everything stays, and at which nothing is written, and a ladder of
  /// others.
  std::vector<std::size_t> budgets(std::size_t least, std::size_t most) const {
    constexpr int rungs = 8;
    const std::size_t top =
        std::max(least, std::min(needs_->all_activations,
                                 less(room_, std::max(usual_window(), needs_->blocks_of_an_op))));
    std::vector<std::size_t> budgets{less(room_, all_blocks()),
                                     less(room_, written_blocks() + usual_window()), least};
    for (int rung = 1; rung <= rungs; ++rung) {
      const double ratio =
          static_cast<double>(top) / static_cast<double>(std::max<std::size_t>(least, 1));
      budgets.push_back(static_cast<std::size_t>(static_cast<double>(least) *
                                                 std::pow(ratio, 1.0 * rung / rungs)));
    }
    for (std::size_t& budget : budgets) budget = std::clamp(budget, least, most);
    std::ranges::sort(budgets);
    budgets.erase(std::ranges::unique(budgets).begin(), budgets.end());
    return budgets;
  }

  /// Less is better. Of two equally fast plans, the one with more activations suits larger batches.
  std::tuple<bool, double, std::size_t> rank(const Division& division) const {
    // How often each holding's bytes move in a step: beside the ops, and in the optimizer's step,
    // which has too little arithmetic to hide them.
    constexpr std::array<double, holdings> hidden{2, 1, 0, 2, 2, 2};
    constexpr std::array<double, holdings> exposed{2, 2, 2, 0, 0, 0};
    double beside = 0;
    double alone = 0;
    for (std::size_t k = 0; k < holdings; ++k) {
      const double cost = tier_->operations_per_byte() *
                          static_cast<double>(division.total[k] - division.staying[k]);
      beside += hidden[k] * cost;
      alone += exposed[k] * cost;
    }
    const double arithmetic = 3 * needs_->forward_cost + division.recompute_cost;
    return {tier_->wears_out() && division.writes(),
            std::max(arithmetic, beside) + beside / 4 + alone, ~division.activations};
  }

  const StepNeeds* needs_;
  std::size_t room_;
  const Tier* tier_;
};

}  // namespace retape::detail::budget
