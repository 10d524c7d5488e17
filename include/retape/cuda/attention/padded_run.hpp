// The tiles take only a padded batch, so runs of packed sequences are padded, each to its own
// longest. A run ends before it would be mostly padding, so scratch stays linear in the number of
// tokens.
#pragma once

#include <algorithm>
#include <array>
#include <list>

#include "retape/core/kernel_arguments.hpp"
#include "retape/cuda/transfers.hpp"
#include "retape/cuda/walk.hpp"
#include "retape/kernels/attention.cuh"
#include "retape/kernels/packed_rows.cuh"

namespace retape::detail::gpu {

/// A run of so few rows is bound by its launches, however many of them are padding. Tests
/// lower the number, so that small batches have several runs.
inline Index free_padded_rows = 16384;

/// The queries or the keys of some consecutive sequences.
struct PaddedSide {
  const Index* offsets;  ///< on the device, from the run's first sequence on
  Index heads;
  Index count = 0;
  Index length = 0;
  Index tokens = 0;

  PaddedSide with(Index another) const {
    return {offsets, heads, count + 1, std::max(length, another), tokens + another};
  }
};

template <class T>
class PaddedRun {
  using C = Wide<T>;

 public:
  /// Calls `use(run)` for runs that together cover all sequences.
  template <class Use>
  static void for_each(const AttentionArguments<T>& args, const Use& use) {
    const Index batch = args.query.layout.shape[0];
    const auto [queries, keys] = args.packed;
    const Scratch<Index> offsets(2 * (batch + 1));
    Transfers::upload(queries, offsets.data(), (batch + 1) * sizeof(Index));
    Transfers::upload(keys, offsets.data() + batch + 1, (batch + 1) * sizeof(Index));
    for (Index first = 0, next = 0; first < batch; first = next) {
      PaddedSide q{offsets.data() + first, args.query.layout.shape[2]};
      PaddedSide k{offsets.data() + batch + 1 + first, args.key.layout.shape[2]};
      for (; next < batch; ++next) {
        const PaddedSide more_q = q.with(queries[next + 1] - queries[next]);
        const PaddedSide more_k = k.with(keys[next + 1] - keys[next]);
        const Index rows = more_q.count * (more_q.length + more_k.length);
        if (rows > 4 * (more_q.tokens + more_k.tokens) + free_padded_rows) break;
        q = more_q;
        k = more_k;
      }
      PaddedRun run(args, first, q, k);
      use(run);
    }
  }

  const AttentionArguments<T>& arguments() const { return padded_; }
  const kernels::MaskLayout& mask_layout() const { return mask_layout_; }

  /// Uninitialised memory for a padded array of queries or of keys.
  T* room(bool of_keys, Index width) {
    return arrays_.emplace_back(shape_of(of_keys ? keys_ : queries_, width).numel()).data();
  }

  Strided<const T> pad(const Strided<const T>& packed, bool of_keys) {
    const Strides& steps = packed.layout.strides;
    const Index width = packed.layout.shape[3];
    const PaddedSide& side = of_keys ? keys_ : queries_;
    T* const to = room(of_keys, width);
    move<T>(side, width, {steps[1], steps[2], steps[3]}, false, false, first_of(packed), to);
    return {to, Layout::contiguous(shape_of(side, width))};
  }

  /// Writes the real rows to a contiguous [tokens, heads, width], unless that is null.
  void unpad(const T* padded, bool of_keys, Index width, T* packed) const {
    if (packed == nullptr) return;
    const PaddedSide& side = of_keys ? keys_ : queries_;
    move<T>(side, width, {side.heads * width, width, 1}, false, true, padded, packed);
  }

  C* log_sums() const { return log_sums_.data(); }

  /// The packed normalisers keep each log-sum-exp as the first of a query's two numbers.
  void save_log_sums(C* normalisers) const {
    move<C>(queries_, 1, {2 * queries_.heads, 2, 1}, true, true, log_sums(), normalisers);
  }

 private:
  PaddedRun(const AttentionArguments<T>& args, Index first, PaddedSide queries, PaddedSide keys)
      : queries_(queries),
        keys_(keys),
        mask_layout_{first * queries.heads, args.query.layout.shape[1], args.key.layout.shape[1]},
        log_sums_(shape_of(queries, 2).numel()),
        padding_(keys.count * keys.length),
        padded_(args) {
    padded_.query = pad(args.query, false);
    padded_.key = pad(args.key, true);
    padded_.value = pad(args.value, true);
    padded_.packed = {};
    // In causal self-attention, no real query reaches the padding.
    const bool unreached = args.causal.on && args.packed.queries == args.packed.keys;
    if (unreached || keys.tokens == keys.count * keys.length) return;
    launch_each("attention", keys.count * keys.length,
                kernels::MarkPadding{keys.offsets, keys.length, padding_.data()});
    padded_.padded = {padding_.data(), Layout::contiguous({keys.count, keys.length})};
  }

  static Shape shape_of(const PaddedSide& side, Index width) {
    return {side.count, side.length, side.heads, width};
  }

  template <class U>
  void move(const PaddedSide& side, Index width, const std::array<Index, 3>& steps,
            bool heads_first, bool back, const U* from, U* to) const {
    launch_each("attention", shape_of(side, width).numel(),
                kernels::MovePackedRows<U>{side.offsets,
                                           side.length,
                                           side.heads,
                                           width,
                                           {steps[0], steps[1], steps[2]},
                                           heads_first,
                                           back,
                                           from,
                                           to});
  }

  PaddedSide queries_;
  PaddedSide keys_;
  kernels::MaskLayout mask_layout_;
  Scratch<C> log_sums_;
  Scratch<bool> padding_;
  std::list<Scratch<T>> arrays_;
  AttentionArguments<T> padded_;
};

}  // namespace retape::detail::gpu
