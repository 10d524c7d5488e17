// The fused softmax cross-entropy loss.
#pragma once

#include <tuple>

#include "retape/ops/indexing.hpp"
#include "retape/ops/losses.hpp"

namespace retape {

template <Floating T, DeviceTag Device = Cpu>
struct CrossEntropyOptions {
  /// The weight has one factor per class, and gets no gradient.
  Tensor<Wide<T>, Device> weight{};
  Index ignore_index = -100;
  /// The mean divides by the total weight of the labels that count, and is 0 if there are none.
  Reduction reduction = Reduction::mean;
  double label_smoothing = 0;
};

namespace detail {

/// Gives each row's loss and softmax normaliser. The probabilities are never stored.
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
    Backend<Device>::cross_entropy_backward(arguments(pass), pass.template output_data<C>(1),
                                            pass.template output_grad_data<C>(0),
                                            pass.input_grad(logits));
  }

 private:
  CrossEntropyArguments<T> arguments(const auto& pass) const {
    return {Rows::of(pass.input_shape(logits)),
            pass.input_data(logits),
            pass.template input_data<Index>(labels),
            pass.template input_data<C>(weight),
            ignore_index,
            label_smoothing};
  }
};

/// Writes each label's share of the mean's divisor. On a GPU, a label may still be out of range.
template <Floating C>
struct WeighLabels {
  const Index* labels;
  const C* class_weights;
  Index classes;
  Index ignore_index;
  C* out;

  RETAPE_HOST_DEVICE void operator()(Index i) const {
    const Index label = labels[i];
    if (label == ignore_index || label < 0 || label >= classes) {
      out[i] = 0;
    } else {
      out[i] = class_weights != nullptr ? class_weights[label] : C{1};
    }
  }
};

/// Makes the mean over no labels 0.
struct OneIfZero {
  static constexpr std::string_view name = "one_if_zero";
  template <class T>
  RETAPE_HOST_DEVICE T value(T x) const {
    return pick(x == 0, T{1}, x);
  }
};

/// The sum of the weights of the labels that count, or 1 in place of 0.
template <Floating C, DeviceTag Device>
Tensor<C, Device> mean_divisor(const Tensor<Index, Device>& labels, const Tensor<C, Device>& weight,
                               Index classes, Index ignore_index) {
  constexpr std::string_view op = "cross_entropy";
  const Tensor<C, Device> by_class = weight.defined() ? weight.contiguous() : weight;
  const auto by_label = make_tensor<C, Device>({labels.numel()}, op, [&](C* out) {
    for_each_index<Device>(
        op, labels.numel(), 1,
        WeighLabels<C>{labels.data(), by_class.data(), classes, ignore_index, out});
  });
  return elementwise(OneIfZero{}, sum(by_label));
}

/// Checks the arguments, and returns the order of axes that puts the classes last.
Dims cross_entropy_axes(const Shape& logits, const Shape& labels, const Shape* weight,
                        bool weight_requires_grad, double label_smoothing);

template <Floating T, DeviceTag Device>
Tensor<Wide<T>, Device> cross_entropy(const Tensor<T, Device>& logits,
                                      const Tensor<Index, Device>& given_labels,
                                      const CrossEntropyOptions<T, Device>& options) {
  using Op = CrossEntropyOp<T, Device>;
  const Shape& shape = logits.shape();
  const Dims classes_last =
      cross_entropy_axes(shape, given_labels.shape(), shape_or_null(options.weight),
                         options.weight.requires_grad(), options.label_smoothing);
  const auto class_axis = static_cast<int>(classes_last[-1]);
  const auto labels =
      checked_indices(given_labels, shape, class_axis, Op::name, options.ignore_index);
  auto losses = std::get<0>(apply_op(Op{options.ignore_index, options.label_smoothing},
                                     logits.permute(classes_last), labels, options.weight));
  if (options.reduction == Reduction::none) return losses;
  if (options.reduction == Reduction::sum) return sum(losses);
  const Index batch = losses.dim() > 0 ? std::max<Index>(losses.size(0), 1) : 1;
  const auto divisor =
      options.reduction == Reduction::mean
          ? mean_divisor(labels, options.weight, shape[class_axis], options.ignore_index)
          : full<Wide<T>, Device>({}, batch);
  return sum(losses) / divisor;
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

#ifndef RETAPE_COMPILED
#include "retape/ops/cross_entropy.ipp"
#endif
