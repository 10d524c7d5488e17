#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

#include "retape/dist/reducer/completions.hpp"

namespace retape::detail {

/// One flat array, of which each member's gradient is a window.
struct Bucket {
  Array flat;
  std::vector<std::size_t> members;  ///< positions in Replicas
};

/// The homes of all trainable parameters that ever got a gradient, in the order of launch. Ranks
/// decide on what they have exchanged, so all have the same buckets.
class Buckets {
 public:
  Buckets(const Replicas& replicas, std::size_t bucket_bytes)
      : replicas_(&replicas), bucket_bytes_(bucket_bytes), lateness_(replicas.size(), unplaced) {}

  std::span<const Bucket> all() const { return buckets_; }
  bool ever_used(std::size_t parameter) const { return lateness_[parameter] != unplaced; }

  /// Lays the buckets out anew if a member was frozen, or a parameter that is `used` has no home.
  void make_room(Group& group, const std::vector<bool>& used,
                 std::span<const Completion> completions) {
    bool fits = true;
    for (std::size_t k = 0; k < replicas_->size(); ++k) {
      const ParameterState& state = (*replicas_)[k];
      fits = fits && (state.gradient.home().defined() ? state.trainable : !used[k]);
    }
    if (fits) return;
    agree_on_order(group, used, completions);
    lay_out(replicas_->trainable());
  }

  /// All that decides the layout. From three ranks on, the rounding of a sum depends on where it
  /// lies in its bucket, so an exact resume needs it.
  struct History {
    std::vector<double> lateness;
    std::vector<bool> housed;
  };

  History history() const {
    History history{lateness_, {}};
    for (std::size_t k = 0; k < replicas_->size(); ++k) {
      history.housed.push_back((*replicas_)[k].gradient.home().defined());
    }
    return history;
  }

  void resume(const History& history) {
    lateness_ = history.lateness;
    lay_out(history.housed);
  }

 private:
  static constexpr double unplaced = -1;
  /// Kernels may choose their code by alignment, so a window has that of a whole allocation.
  static constexpr Index window_alignment = 256;

  /// A parameter's place is the latest that it has on any rank, as a share of that rank's sweep.
  void agree_on_order(Group& group, const std::vector<bool>& used,
                      std::span<const Completion> completions) {
    for (std::size_t k = 0; k < used.size(); ++k) {
      if (used[k]) lateness_[k] = std::max(lateness_[k], 0.0);
    }
    for (std::size_t n = 0; n < completions.size(); ++n) {
      if (completions[n].subject == Completion::collective) continue;
      lateness_[completions[n].subject] =
          static_cast<double>(n + 1) / static_cast<double>(completions.size());
    }
    dist::Communicator& communicator = group.communicator();
    communicator.wait(communicator.all_reduce(
                          {lateness_.data(), lateness_.size(), dist::Communicator::Type::float64},
                          dist::ReduceOp::max),
                      "the layout of buckets");
  }

  void lay_out(const std::vector<bool>& wanted) {
    std::vector<std::size_t> order;
    for (std::size_t k = 0; k < replicas_->size(); ++k) {
      (*replicas_)[k].gradient.set_home({});
      if (wanted[k] && ever_used(k)) order.push_back(k);
    }
    // Without other evidence, backward meets the last parameters first.
    std::ranges::sort(
        order, {}, [&](std::size_t k) { return std::pair(lateness_[k], replicas_->size() - k); });

    buckets_.clear();
    for (std::vector<std::size_t>& members : partition(order)) {
      buckets_.push_back(house(std::move(members)));
    }
  }

  /// Runs of one type and at most `bucket_bytes_`, ordered by their last members. They are filled
  /// from the end, so the short one is the first, which lets the traffic begin early.
  std::vector<std::vector<std::size_t>> partition(const std::vector<std::size_t>& order) const {
    std::vector<std::vector<std::size_t>> runs;
    std::vector<std::size_t> run_bytes;
    for (const std::size_t k : order | std::views::reverse) {
      std::size_t run = runs.size();
      while (run > 0 && type_of(runs[run - 1].front()) != type_of(k)) --run;
      if (run == 0 || run_bytes[run - 1] + window_bytes(k) > bucket_bytes_) {
        runs.emplace_back();
        run_bytes.push_back(0);
        run = runs.size();
      }
      runs[run - 1].push_back(k);
      run_bytes[run - 1] += window_bytes(k);
    }
    for (std::vector<std::size_t>& run : runs) std::ranges::reverse(run);
    std::ranges::reverse(runs);
    return runs;
  }

  Bucket house(std::vector<std::size_t> members) const {
    const ArrayType& type = type_of(members.front());
    std::vector<Index> offsets{0};
    for (const std::size_t k : members) {
      offsets.push_back(offsets.back() + static_cast<Index>(window_bytes(k) / type.element_bytes));
    }
    const Array flat = Array::zeros(type, {offsets.back()}, MemoryKind::gradient);
    for (std::size_t n = 0; n < members.size(); ++n) {
      ParameterState& state = (*replicas_)[members[n]];
      state.gradient.set_home(flat.viewed(Layout::contiguous(state.shape, offsets[n])));
    }
    return {flat, std::move(members)};
  }

  const ArrayType& type_of(std::size_t k) const { return (*replicas_)[k].gradient.type(); }

  std::size_t window_bytes(std::size_t k) const {
    const Index bytes =
        (*replicas_)[k].shape.numel() * static_cast<Index>(type_of(k).element_bytes);
    return static_cast<std::size_t>(round_up(bytes, window_alignment));
  }

  const Replicas* replicas_;
  std::size_t bucket_bytes_;
  std::vector<double> lateness_;
  std::vector<Bucket> buckets_;
};

}  // namespace retape::detail
