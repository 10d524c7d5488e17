#pragma once

#include <tuple>

#include "retape/ops/indexing.hpp"
#include "retape/ops/losses.hpp"

namespace retape {

template <Floating T, DeviceTag Device = Cpu>
struct CrossEntropyOptions {
  /// One factor per class. It gets no gradient.
  Tensor<Wide<T>, Device> weight{};
  Index ignore_index = -100;
  /// The mean divides by the total weight of the labels that count, and is 0 if there are none.
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

namespace detail {

/// One loss per row, and each row's softmax normaliser. The probabilities are never stored.
template <Floating T, DeviceTag Device>
struct CrossEntropyOp {
  using C = Wide<T>;
  static constexpr std::string_view name = "cross_entropy";
  static constexpr bool rehearsable = true;
  static constexpr int logits = 0, labels = 1, weight = 2;
  Index ignore_index;
  double label_smoothing;

  std::tuple<Output<C>, Output<C>> shape(InputShapes in) const {
    return {{in[labels]}, {{in[labels].numel(), 2}}};
  }

  Reads reads(Wanted /*wanted*/) const {
    return Reads{}.input(logits).input(labels).input(weight).output(1);
  }

  void forward(const Forward<T, Device>& pass) const {
    Backend<Device>::cross_entropy(arguments(pass), pass.template output<C>(0),
                                   pass.template output<C>(1));
  }

  void backward(const Backward<T, Device>& pass) const {
    Backend<Device>::cross_entropy_backward(arguments(pass), pass.template output<C>(1).data(),
                                            pass.template output_grad_data<C>(0),
                                            pass.input_grad(logits));
  }

 private:
  CrossEntropyArguments<T> arguments(const auto& pass) const {
    return {Rows::of(pass.input_shape(logits)),
            pass.input(logits).data(),
            pass.template input<Index>(labels).data(),
            pass.template input<C>(weight).data(),
            ignore_index,
            label_smoothing};
  }
};

template <Floating T, DeviceTag Device>
Tensor<Wide<T>, Device> cross_entropy(const Tensor<T, Device>& logits,
                                      const Tensor<Index, Device>& given_labels,
                                      const CrossEntropyOptions<T, Device>& options) {
  using Op = CrossEntropyOp<T, Device>;
  const Shape& shape = logits.shape();
  const int class_axis = shape.rank() > 1 ? 1 : 0;
  Shape positions = shape;
  if (!shape.empty()) positions.erase(class_axis);
  require(!shape.empty() && given_labels.shape() == positions, Op::name, "logits of shape ", shape,
          " do not fit labels of ", given_labels.shape(),
          "; they must be [batch, classes, ...] and [batch, ...]");
  require(options.label_smoothing >= 0 && options.label_smoothing <= 1, Op::name,
          "label_smoothing must lie in [0, 1], but it is ", options.label_smoothing);
  if (options.weight.defined()) {
    require(options.weight.shape() == Shape{shape[class_axis]} && !options.weight.requires_grad(),
            Op::name, "a weight of shape ", options.weight.shape(), " for logits of ", shape,
            " must be [classes] and need no gradient");
  }
  const auto labels =
      checked_indices(given_labels, shape, class_axis, Op::name, options.ignore_index);

  Dims classes_last = axes_in_order(shape.rank());
  classes_last.erase(class_axis);
  classes_last.push_back(class_axis);
  const auto losses = std::get<0>(apply_op(Op{options.ignore_index, options.label_smoothing},
                                           logits.permute(classes_last), labels, options.weight));
  if (options.reduction != Reduction::mean) return reduce_loss(losses, options.reduction);

  const auto counted = labels.flatten() != options.ignore_index;
  auto weights = cast<Wide<T>>(counted);
  if (options.weight.defined() && shape[class_axis] > 0) {
    weights *= index_select(options.weight, 0, where(counted, labels.flatten(), 0));
  }
  const auto total = sum(weights);
  return sum(losses) / where(total == 0, 1, total).eval();
}

}  // namespace detail

/// Softmax cross-entropy in the wide type, for logits [batch, classes, ...] and labels [batch,
/// ...].
template <FloatingTensor X, IndexTensor Labels>
Tensor<Wide<ElementOf<X>>, DeviceOf<X>> cross_entropy(
    const X& logits, const Labels& labels,
    const CrossEntropyOptions<ElementOf<X>, DeviceOf<X>>& options = {}) {
  detail::check_same_device<X, Labels>();
  return detail::cross_entropy(logits.eval(), cast<Index>(labels), options);
}

}  // namespace retape
