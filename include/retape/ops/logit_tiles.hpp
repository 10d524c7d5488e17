// The functors that linear_cross_entropy runs on each tile of logits, on either device.
#pragma once

#include <array>

#include "retape/core/kernel_arguments.hpp"

namespace retape::detail {

/// Some rows against some classes. The tile's logits are contiguous.
struct LogitTile {
  Index first_row;
  Index rows;
  Index first_class;
  Index classes;
};

/// What forward keeps of each row while it goes through the classes.
template <class C>
struct RowTotals {
  Normaliser<C>* normalisers;
  C* label_logits;
  C* logit_sums;  ///< null without label smoothing
  Index* best;    ///< the class with the largest logit so far; null unless it is asked for
};

/// Comes before the tile's softmax, which may overwrite the logits. One call takes one row.
template <class C>
struct NoteTile {
  LogitTile tile;
  const C* logits;
  const Index* labels;
  const C* tile_sums;
  const Index* tile_best;
  RowTotals<C> totals;

  RETAPE_HOST_DEVICE void operator()(Index i) const {
    const Index row = tile.first_row + i;
    const bool first = tile.first_class == 0;
    const C* const x = logits + i * tile.classes;
    if (first) totals.normalisers[row] = {math::lowest<C>, 0};
    const Index column = labels[row] - tile.first_class;
    if (column >= 0 && column < tile.classes) totals.label_logits[row] = x[column];
    if (totals.logit_sums != nullptr) {
      totals.logit_sums[row] = (first ? 0 : totals.logit_sums[row]) + tile_sums[i];
    }
    if (totals.best != nullptr && (first || x[tile_best[i]] > totals.normalisers[row].shift)) {
      totals.best[row] = tile.first_class + tile_best[i];
    }
  }
};

/// Turns each row's `label_logits` into its loss.
template <class C>
struct FinishLosses {
  RowTotals<C> totals;
  C smoothing;
  Index classes;

  RETAPE_HOST_DEVICE void operator()(Index row) const {
    const Normaliser<C> normaliser = totals.normalisers[row];
    C below = normaliser.shift - totals.label_logits[row];
    if (totals.logit_sums != nullptr) {
      const C mean = totals.logit_sums[row] / static_cast<C>(classes);
      below = (1 - smoothing) * below + smoothing * (normaliser.shift - mean);
    }
    totals.label_logits[row] = normaliser.log_total() + below;
  }
};

/// to = from * factor, with one factor for each row. The two may be the same.
template <class C, class To>
struct ScaleRows {
  Index width;
  const C* from;
  const C* factors;
  To* to;

  template <int n>
  RETAPE_HOST_DEVICE void run(Index row, Index /*place*/, Index column) const {
    const Index at = row * width + column;
    std::array<C, n> values;
    for (int i = 0; i < n; ++i) values[i] = from[at + i] * factors[row];
    for (int i = 0; i < n; ++i) to[at + i] = convert<To>(values[i]);
  }
};

/// Turns each row's sum of weights into its loss's gradient: the softmax's mean of the classes'
/// weights, less the label's.
template <class T>
struct FinishSlopes {
  using C = Wide<T>;
  Index width;
  const Normaliser<C>* normalisers;
  const T* label_weights;
  C* sums;

  template <int n>
  RETAPE_HOST_DEVICE void run(Index row, Index /*place*/, Index column) const {
    const Index at = row * width + column;
    const C inverse = normalisers[row].inverse();
    std::array<C, n> values;
    for (int i = 0; i < n; ++i)
      values[i] = sums[at + i] * inverse - convert<C>(label_weights[at + i]);
    for (int i = 0; i < n; ++i) sums[at + i] = values[i];
  }
};

/// Writes the gradients of a tile's logits, perhaps in their place.
template <class T>
struct LogitGradients {
  using C = Wide<T>;
  LogitTile tile;
  const C* logits;
  const Index* labels;
  const Normaliser<C>* normalisers;
  const C* loss_grads;
  C on_label;  ///< the target probability of the label, beyond `spread`
  C spread;    ///< that of every class
  T* to;

  template <int n>
  RETAPE_HOST_DEVICE void run(Index i, Index /*place*/, Index column) const {
    const Index row = tile.first_row + i;
    const Index at = i * tile.classes + column;
    const Normaliser<C> normaliser = normalisers[row];
    const C inverse = normaliser.inverse();
    std::array<C, n> values;
    for (int k = 0; k < n; ++k) {
      values[k] = math::exp(logits[at + k] - normaliser.shift) * inverse - spread;
    }
    const Index label = labels[row] - tile.first_class - column;
    if (label >= 0 && label < n) values[label] -= on_label;
    const C gradient = loss_grads[row];
    for (int k = 0; k < n; ++k) to[at + k] = convert<T>(values[k] * gradient);
  }
};

}  // namespace retape::detail
