// Assigns the gradients of parameters to flat buckets, each of which is one collective.
#pragma once

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "retape/dist/reducer/completions.hpp"
#include "retape/dist/reducer/types.hpp"

namespace retape::detail {

/// A bucket is one flat array, and each member's gradient is a view into it. If gradients are
/// sharded there is no such array, and the bucket's steps allocate and free a buffer.
struct Bucket {
  Array flat;
  std::vector<std::size_t> members;  ///< positions in Replicas
};

/// The buckets of all trainable parameters that ever got a gradient, in launch order. The layout
/// depends only on values that the ranks have exchanged, so all ranks have the same buckets.
class Buckets {
 public:
  Buckets(const Replicas& replicas, std::size_t bucket_bytes, bool are_sharded)
      : replicas_(&replicas),
        bucket_bytes_(bucket_bytes),
        are_sharded_(are_sharded),
        ready_order_(replicas.size(), never_used),
        in_bucket_(replicas.size()) {}

  std::size_t bucket_bytes() const { return bucket_bytes_; }

  /// Lets a MemoryLimit forget the last step's gradients, which it would otherwise fetch.
  void discard_unused() const {
    for (const Bucket& bucket : buckets_) {
      const auto has_gradient = [&](std::size_t k) { return (*replicas_)[k].gradient.defined(); };
      if (bucket.flat.defined() && std::ranges::none_of(bucket.members, has_gradient))
        bucket.flat.storage->discard();
    }
  }

  std::span<const Bucket> all() const { return buckets_; }
  bool ever_used(std::size_t parameter) const { return ready_order_[parameter] != never_used; }

  /// Rebuilds the buckets if a member was frozen, or if a `used` parameter is in no bucket.
  void ensure_layout(Group& group, const std::vector<bool>& used,
                     std::span<const Completion> completions) {
    bool fits = true;
    for (std::size_t k = 0; k < replicas_->size(); ++k) {
      fits = fits && (in_bucket_[k] ? (*replicas_)[k].trainable : !used[k]);
    }
    if (fits) return;
    agree_on_order(group, used, completions);
    rebuild(replicas_->trainable());
  }

  BucketLayout layout() const { return {ready_order_, in_bucket_}; }

  void restore(const BucketLayout& layout) {
    ready_order_ = layout.ready_order;
    rebuild(layout.in_bucket);
  }

 private:
  static constexpr double never_used = -1;
  /// Kernels may choose their code by alignment, so each view is aligned like a whole allocation.
  static constexpr Index window_alignment = 256;

  /// Orders the parameters by when their gradients are ready. A parameter's place is the latest
  /// that it has on any rank, as a share of that rank's backward pass.
  void agree_on_order(Group& group, const std::vector<bool>& used,
                      std::span<const Completion> completions) {
    for (std::size_t k = 0; k < used.size(); ++k) {
      if (used[k]) ready_order_[k] = std::max(ready_order_[k], 0.0);
    }
    for (std::size_t n = 0; n < completions.size(); ++n) {
      if (completions[n].subject == Completion::collective) continue;
      ready_order_[completions[n].subject] =
          static_cast<double>(n + 1) / static_cast<double>(completions.size());
    }
    dist::Communicator& communicator = group.communicator();
    communicator.wait(communicator.all_reduce({ready_order_.data(), ready_order_.size(),
                                               dist::Communicator::Type::float64},
                                              dist::ReduceOp::max),
                      "the layout of buckets");
  }

  void rebuild(const std::vector<bool>& wanted) {
    std::vector<std::size_t> order;
    for (std::size_t k = 0; k < replicas_->size(); ++k) {
      (*replicas_)[k].gradient.set_home({});
      in_bucket_[k] = wanted[k] && ever_used(k);
      if (in_bucket_[k]) order.push_back(k);
    }
    // Without other evidence, backward meets the last parameters first.
    std::ranges::sort(order, {}, [&](std::size_t k) {
      return std::pair(ready_order_[k], replicas_->size() - k);
    });

    buckets_.clear();
    for (std::vector<std::size_t>& members : partition(order)) {
      buckets_.push_back(assign_to_bucket(std::move(members)));
    }
  }

  /// Cuts `order` into runs of one element type and at most `bucket_bytes_`, ordered by their last
  /// members. The runs are filled from the end, so the short one comes first and traffic begins
  /// early.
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

  Bucket assign_to_bucket(std::vector<std::size_t> members) const {
    if (are_sharded_) return {{}, std::move(members)};
    const UsingBlocks writing(Writes::anything);
    const ArrayType& type = type_of(members.front());
    std::vector<Index> offsets{0};
    for (const std::size_t k : members) {
      offsets.push_back(offsets.back() + static_cast<Index>(window_bytes(k) / type.element_bytes));
    }
    const Array flat = Array::allocate(type, {offsets.back()}, MemoryKind::gradient);
    if (Pager::active == nullptr) type.zero(flat);  // a pager would have to store the zeros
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
  bool are_sharded_;
  std::vector<double> ready_order_;
  std::vector<bool> in_bucket_;
  std::vector<Bucket> buckets_;
};

}  // namespace retape::detail
