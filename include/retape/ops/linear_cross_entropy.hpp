// A linear layer and its softmax cross-entropy as one op, which has the logits one tile at a time.
#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "retape/ops/linear.hpp"
#include "retape/ops/logit_tiles.hpp"
#include "retape/ops/losses.hpp"
#include "retape/ops/sequences.hpp"

namespace retape {

template <DeviceTag Device = Cpu>
struct LinearCrossEntropyOptions {
  Index ignore_index = -100;
  /// The mean is over the labels that count, and is 0 if there are none.
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
  /// If set, it receives the likeliest class of each label that counts, in order.
  Tensor<Index, Device>* predictions = nullptr;
};

namespace detail {

/// The most rows in a tile, and about the most logits. A CPU's tile stays in its cache, and a GPU's
/// gives it enough to do. Tests lower the numbers, so that small inputs have several tiles.
struct LogitTileLimits {
  Index rows;
  Index logits;
};

template <DeviceTag Device>
inline LogitTileLimits logit_tile_limits =
    std::same_as<Device, Cpu> ? LogitTileLimits{1024, Index{1} << 20}
                              : LogitTileLimits{4096, Index{1} << 24};

/// The tiles in the order in which they are computed, with the largest first.
std::vector<LogitTile> logit_tiles(Index rows, Index classes, LogitTileLimits limits);

/// The labels that are not ignored, and their places among all.
struct CountedLabels {
  std::vector<Index> places;
  std::vector<Index> labels;
};

CountedLabels counted_labels(const Shape& logits, const Shape& shape,
                             const std::vector<Index>& labels, Index ignore_index,
                             double label_smoothing);

/// Every label counts. The outputs are each row's loss, normaliser, slope and likeliest class.
///
/// A row's *slope* is its loss's gradient with respect to the row. Forward can sum it from the
/// tiles that it has anyway, as attention sums its values. If the layer is frozen, backward then
/// needs no logits, which saves one product in three.
template <Floating T, DeviceTag Device>
struct LinearCrossEntropyOp {
  using C = Wide<T>;
  using Kernels = Backend<Device>;
  static constexpr std::string_view name = "linear_cross_entropy";
  static constexpr bool rehearsable = true;
  static constexpr int x = 0, weight = 1, bias = 2, labels = 3;
  static constexpr int losses = 0, normalisers = 1, slopes = 2, best = 3;
  double smoothing;
  bool with_slopes;
  bool with_best;
  LogitTileLimits limits = logit_tile_limits<Device>;

  std::tuple<Output<C>, Output<C>, Output<C>, Output<Index>> shape(InputShapes in) const {
    const Index rows = in[x][0];
    return {{{rows}}, {{rows, 2}}, {{with_slopes ? rows : 0, in[x][1]}}, {{with_best ? rows : 0}}};
  }

  double cost(InputShapes in) const {
    return LinearOp<T, Device>{}.cost(in) * (with_slopes ? 2 : 1);
  }

  Reads reads(Wanted /*wanted*/) const {
    const Reads inputs = Reads{}.input(x).input(weight).input(bias).input(labels);
    if (!with_slopes) return inputs.output(normalisers);
    // The slopes are enough for a gradient, but not for that gradient's own.
    return (recorded_passes != nullptr ? inputs : Reads{}).output(slopes);
  }

  void forward(const Forward<T, Device>& pass) const {
    const auto [rows, width] = Rows::of(pass.input_shape(x));
    const Tiles tiles(pass, limits);
    const Index* const label = pass.template input_data<Index>(labels);
    const Scratch<C, Device> by_row(2 * rows);  // a tile's sums or decays, and then the rows' sums
    const Scratch<Index, Device> tile_best(with_best ? rows : 0);
    const RowTotals<C> totals{
        reinterpret_cast<Normaliser<C>*>(pass.template output<C>(normalisers)),
        pass.template output<C>(losses), smoothing > 0 ? by_row.data() + rows : nullptr,
        with_best ? pass.template output<Index>(best) : nullptr};
    C* const slope = pass.template output<C>(slopes);
    for (const LogitTile& tile : tiles.all) {
      const C* const logits = tiles.compute(pass, tile);
      const AxisSplit lines{tile.rows, tile.classes, 1};
      if (smoothing > 0) Kernels::template fold<Fold::sum>(lines, logits, by_row.data());
      if (with_best) Kernels::rank(lines, 1, true, logits, tile_best.data());
      for_each_index<Device>(
          name, tile.rows, 1,
          NoteTile<C>{tile, logits, label, by_row.data(), tile_best.data(), totals});
      Kernels::extend_softmax(SoftmaxPiece<T>{{tile.rows, tile.classes},
                                              logits,
                                              totals.normalisers + tile.first_row,
                                              by_row.data(),
                                              tiles.terms()});
      if (!with_slopes) continue;
      C* const sums = slope + tile.first_row * width;
      if (tile.first_class > 0) {
        Kernels::each_cell(name, {tile.rows, 1, width},
                           ScaleRows<C, C>{width, sums, by_row.data(), sums});
      }
      tiles.multiply_by_weight(pass, tile, slope);
    }
    for_each_index<Device>(
        name, rows, 1,
        FinishLosses<C>{totals, static_cast<C>(smoothing), pass.input_shape(weight)[0]});
    if (!with_slopes) return;
    const Scratch<T, Device> of_labels(rows * width);
    select_weight_rows(pass, weight, split_around(pass.input_shape(weight), 0), rows, label,
                       of_labels.data());
    Kernels::each_cell(name, {rows, 1, width},
                       FinishSlopes<T>{width, totals.normalisers, of_labels.data(), slope});
  }

  void backward(const Backward<T, Device>& pass) const {
    const auto [rows, width] = Rows::of(pass.input_shape(x));
    const C* const loss_grads = pass.template output_grad_data<C>(losses);
    C* const x_grad = pass.template input_grad<C>(x);
    if (with_slopes) {
      return Kernels::each_cell(
          name, {rows, 1, width},
          ScaleRows<C, C>{width, pass.template output_data<C>(slopes), loss_grads, x_grad});
    }
    C* const weight_grad = pass.input_grad_accumulator(weight);
    C* const bias_grad = pass.template input_grad_accumulator<C>(bias);
    const Tiles tiles(pass, limits);
    const auto spread = static_cast<C>(smoothing) / static_cast<C>(pass.input_shape(weight)[0]);
    for (const LogitTile& tile : tiles.all) {
      Kernels::each_cell(
          name, {tile.rows, 1, tile.classes},
          LogitGradients<T>{
              tile, tiles.compute(pass, tile), pass.template input_data<Index>(labels),
              reinterpret_cast<const Normaliser<C>*>(pass.template output_data<C>(normalisers)),
              loss_grads, static_cast<C>(1 - smoothing), spread, tiles.terms()});
      if (x_grad != nullptr) tiles.multiply_by_weight(pass, tile, x_grad);
      if (weight_grad != nullptr && width > 0) {
        Kernels::template linear_weight_grad<T, C>(
            {tile.rows, width}, pass.input_data(x) + tile.first_row * width, tile.classes,
            tiles.terms(), true, weight_grad + tile.first_class * width, nullptr);
      }
      if (bias_grad != nullptr) add_column_sums(tile, tiles.terms(), bias_grad);
    }
  }

 private:
  /// The tiles of one pass, and the memory for one of them.
  class Tiles {
   public:
    Tiles(const auto& pass, LogitTileLimits most)
        : all(logit_tiles(pass.input_shape(x)[0], pass.input_shape(weight)[0], most)),
          logits_(all.empty() ? 0 : all[0].rows * all[0].classes),
          narrow_terms_(all.empty() || !Half<T> ? 0 : all[0].rows * all[0].classes) {}

    const C* compute(const auto& pass, const LogitTile& tile) const {
      const Index width = pass.input_shape(x)[1];
      const C* const biases = pass.template input_data<C>(bias);
      Kernels::template weight_product<T, C>(
          {{tile.rows, width},
           pass.input_data(x) + tile.first_row * width,
           weight_of(pass, weight).from(tile.first_class * width),
           tile.classes,
           true,
           logits_.data(),
           biases != nullptr ? biases + tile.first_class : nullptr});
      return logits_.data();
    }

    /// Holds what a pass makes of the logits, in the type that products take.
    T* terms() const {
      if constexpr (Half<T>) {
        return narrow_terms_.data();
      } else {
        return logits_.data();
      }
    }

    /// Adds terms * weight to the tile's rows of `sums`, which its first classes start.
    void multiply_by_weight(const auto& pass, const LogitTile& tile, C* sums) const {
      const Index width = pass.input_shape(x)[1];
      Kernels::template weight_product<T, C>(
          {{tile.rows, tile.classes},
           terms(),
           weight_of(pass, weight).from(tile.first_class * width),
           width,
           false,
           sums + tile.first_row * width,
           nullptr,
           tile.first_class > 0});
    }

    std::vector<LogitTile> all;

   private:
    Scratch<C, Device> logits_;
    Scratch<T, Device> narrow_terms_;
  };

  static void add_column_sums(const LogitTile& tile, const T* terms, C* totals) {
    const Scratch<C, Device> sums(tile.classes);
    Kernels::template fold<Fold::sum>({1, tile.rows, tile.classes}, terms, sums.data());
    const Layout row = Layout::contiguous({tile.classes});
    Kernels::add(Strided<const C>{sums.data(), row}, Strided<C>{totals + tile.first_class, row});
  }
};

/// `weight` comes from `as_weight`.
template <Floating T, DeviceTag Device>
Tensor<Wide<T>, Device> linear_cross_entropy(const Tensor<T, Device>& x,
                                             const Tensor<T, Device>& weight,
                                             const Tensor<T, Device>& bias, const Shape& shape,
                                             const std::vector<Index>& labels,
                                             const LinearCrossEntropyOptions<Device>& options) {
  using C = Wide<T>;
  const CountedLabels counted =
      counted_labels(linear_shape(x.shape(), weight.shape(), shape_or_null(bias)), shape, labels,
                     options.ignore_index, options.label_smoothing);
  const Index count = std::ssize(counted.labels);
  const bool skips = count < shape.numel();
  const auto places = skips ? index_tensor<Device>(counted.places) : Tensor<Index, Device>();
  const Tensor<T, Device> rows = x.reshape({shape.numel(), x.size(-1)});
  const bool frozen = !weight.requires_grad() && !bias.requires_grad();
  const LinearCrossEntropyOp<T, Device> op{
      options.label_smoothing,
      frozen && options.label_smoothing == 0 && x.requires_grad() && is_grad_enabled(),
      options.predictions != nullptr};
  const auto [losses, normalisers, slopes, best] = apply_op(
      op, skips ? index_select(rows, 0, places) : rows, weight,
      bias.defined() ? cast<C>(bias) : Tensor<C, Device>(), index_tensor<Device>(counted.labels));
  if (options.predictions != nullptr) *options.predictions = best;
  if (options.reduction == Reduction::none) {
    return (skips ? apply_op(SumRowsOp<C, Device>{shape.numel()}, losses, places) : losses)
        .reshape(shape);
  }
  if (options.reduction == Reduction::sum) return sum(losses);
  const bool by_batch = options.reduction == Reduction::batchmean && shape.rank() > 0;
  return sum(losses) / std::max<Index>(by_batch ? shape[0] : count, 1);
}

}  // namespace detail

/// The cross-entropy of `linear(x, weight, bias)`, for x [..., in] and labels [...], without ever
/// holding all the logits. Rows whose label is ignored are not multiplied. The host reads the
/// labels to find those, so labels on the Cpu spare it a wait for a GPU.
template <FloatingTensor X, FloatingTensor W, FloatingTensor B, IndexTensor Labels>
Tensor<Wide<ElementOf<X>>, DeviceOf<X>> linear_cross_entropy(
    const X& x, const W& weight, const B& bias, const Labels& labels,
    const LinearCrossEntropyOptions<DeviceOf<X>>& options = {}) {
  detail::check_same_type<X, W, B>();
  const auto values = labels.to_vector();
  return detail::linear_cross_entropy<ElementOf<X>, DeviceOf<X>>(
      x, detail::as_weight(weight), bias, labels.shape(), {values.begin(), values.end()}, options);
}

/// The same without a bias.
template <FloatingTensor X, FloatingTensor W, IndexTensor Labels>
Tensor<Wide<ElementOf<X>>, DeviceOf<X>> linear_cross_entropy(
    const X& x, const W& weight, const Labels& labels,
    const LinearCrossEntropyOptions<DeviceOf<X>>& options = {}) {
  return linear_cross_entropy(x, weight, TensorOf<X>(), labels, options);
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/linear_cross_entropy.ipp"
#endif
