// Reading and writing by index. Every index is checked.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "retape/core/fold.hpp"
#include "retape/ops/weights.hpp"
#include "retape/tensor/cast.hpp"
#include "retape/tensor/comparison.hpp"
#include "retape/tensor/creation.hpp"
#include "retape/tensor/selection.hpp"

namespace retape {

namespace detail {

/// A function that throws for an index outside axis `axis` of `shape`.
std::function<void(Index)> index_refusal(const Shape& shape, int axis, std::string_view op);

/// The shape of `x` with the axes of `index` in place of `axis`.
Shape selected_shape(const Shape& x, const Shape& index, int axis);

/// Checks indices and makes them contiguous 64-bit indices into axis `axis` of `shape`.
template <IndexTensor I>
Tensor<Index, DeviceOf<I>> checked_indices(const I& indices, const Shape& shape, int axis,
                                           std::string_view op,
                                           std::optional<Index> ignored = std::nullopt) {
  Tensor<Index, DeviceOf<I>> result = cast<Index>(indices).contiguous();
  Backend<DeviceOf<I>>::check_indices(result.data(), result.numel(), shape[axis], ignored,
                                      index_refusal(shape, axis, op));
  return result;
}

void check_index_shape(const Shape& shape, const Shape& index, int axis, std::string_view op);

/// A backend's `scatter` with `+=`. All of an axis's `count` terms may go to one place, so a long
/// axis is summed in double.
template <DeviceTag Device, class T, class Out>
void scatter_terms(AxisSplit split, Index count, const T* source, const Index* indices, Out* out) {
  using Kernels = Backend<Device>;
  if constexpr (std::same_as<Out, float>) {
    if (count > longest_plain_sum) {
      const Array totals =
          Array::allocate(array_type<double, Device>, {split.outer, split.size, split.inner});
      Kernels::copy(Strided<const float>{out, totals.layout}, totals.strided<double>());
      Kernels::template scatter<true>(split, count, source, indices, totals.data<double>());
      return Kernels::copy(totals.strided<const double>(), Strided<float>{out, totals.layout});
    }
  }
  Kernels::template scatter<true>(split, count, source, indices, out);
}

template <Element T, DeviceTag Device>
struct GatherOp {
  static constexpr std::string_view name = "gather";
  static constexpr bool rehearsable = true;
  int axis;

  Shape shape(InputShapes in) const { return in[1]; }
  Reads reads(Wanted /*wanted*/) const { return Reads{}.input(1); }

  void forward(const Forward<T, Device>& pass) const {
    Backend<Device>::gather(split_around(pass.input_shape(0), axis), pass.input_shape(1)[axis],
                            pass.input_data(0), pass.template input_data<Index>(1), pass.output());
  }

  void backward(const Backward<T, Device>& pass) const
    requires Floating<T>
  {
    scatter_terms<Device>(split_around(pass.input_shape(0), axis), pass.input_shape(1)[axis],
                          pass.output_grad_data(), pass.template input_data<Index>(1),
                          pass.input_grad_accumulator(0));
  }
};

template <Element T, DeviceTag Device, bool add>
struct ScatterOp {
  static constexpr std::string_view name = add ? "scatter_add" : "scatter";
  static constexpr bool rehearsable = true;
  int axis;

  Shape shape(InputShapes in) const {
    require(in[2] == in[1], name, "the source has shape ", in[2], " and the index ", in[1],
            "; they must be equal");
    return in[0];
  }

  Reads reads(Wanted /*wanted*/) const { return Reads{}.input(1); }

  void forward(const Forward<T, Device>& pass) const {
    pass.set_output(0, pass.input(0));
    const AxisSplit split = split_around(pass.input_shape(0), axis);
    const Index count = pass.input_shape(1)[axis];
    const Tensor<T, Device> source = pass.input(2);
    const Tensor<Index, Device> index = pass.template input<Index>(1);
    if constexpr (add) {
      scatter_terms<Device>(split, count, source.data(), index.data(), pass.output());
    } else {
      Backend<Device>::template scatter<false>(split, count, source.data(), index.data(),
                                               pass.output());
    }
  }

  void backward(const Backward<T, Device>& pass) const
    requires Floating<T>
  {
    const Tensor<T, Device> gradient = pass.output_grad();
    const Tensor<Index, Device> index = pass.template input<Index>(1);
    if constexpr (add) {
      pass.add_input_grad(0, gradient);
      if (pass.wants(2))
        pass.add_input_grad(2, apply_op(GatherOp<T, Device>{axis}, gradient, index));
    } else {
      if (pass.wants(0)) {
        pass.add_input_grad(0, apply_op(*this, gradient, index, zeros<T, Device>(index.shape())));
      }
      if (!pass.wants(2)) return;
      // Of several writes to one place, only the last has any effect.
      const auto writer = arange<Index, Device>(index.numel()).reshape(index.shape());
      const auto last = apply_op(ScatterOp<Index, Device, false>{axis},
                                 zeros<Index, Device>(gradient.shape()), index, writer);
      pass.add_input_grad(2, where(apply_op(GatherOp<Index, Device>{axis}, last, index) == writer,
                                   apply_op(GatherOp<T, Device>{axis}, gradient, index), 0));
    }
  }
};

/// Selects whole rows by index. The index's axes take the place of `axis`.
template <Element T, DeviceTag Device>
struct SelectRowsOp {
  static constexpr bool rehearsable = true;
  std::string_view name;
  int axis;
  std::optional<Index> without_gradient;

  Shape shape(InputShapes in) const { return selected_shape(in[0], in[1], axis); }
  double cost(InputShapes in) const { return static_cast<double>(shape(in).numel()); }
  Reads reads(Wanted /*wanted*/) const { return Reads{}.input(1); }

  void forward(const Forward<T, Device>& pass) const {
    select_weight_rows(pass, 0, split_around(pass.input_shape(0), axis),
                       pass.input_shape(1).numel(), pass.template input_data<Index>(1),
                       pass.output());
  }

  void backward(const Backward<T, Device>& pass) const
    requires Floating<T>
  {
    Backend<Device>::add_rows(split_around(pass.input_shape(0), axis), pass.input_shape(1).numel(),
                              pass.output_grad_data(), pass.template input_data<Index>(1),
                              without_gradient, pass.input_grad_accumulator(0));
  }
};

template <bool add, TensorLike X, IndexTensor I, TensorLike Source>
TensorOf<X> scatter(const X& x, Index dim, const I& index, const Source& source) {
  check_same_type<X, Source>();
  using T = std::conditional_t<add, Wide<ElementOf<X>>, ElementOf<X>>;
  using Op = ScatterOp<T, DeviceOf<X>, add>;
  const int axis = x.shape().axis(dim, Op::name);
  check_index_shape(x.shape(), index.shape(), axis, Op::name);
  const auto base = cast<T>(x);
  return cast<ElementOf<X>>(
      apply_op(Op{axis}, base, checked_indices(index, x.shape(), axis, Op::name), cast<T>(source)));
}

}  // namespace detail

/// For dim 1: `result[i][j] = x[i][index[i][j]]`. Other axes of `index` equal those of `x`.
template <TensorLike X, IndexTensor I>
TensorOf<X> gather(const X& x, Index dim, const I& index) {
  const int axis = x.shape().axis(dim, "gather");
  detail::check_index_shape(x.shape(), index.shape(), axis, "gather");
  return apply_op(detail::GatherOp<ElementOf<X>, DeviceOf<X>>{axis}, x,
                  detail::checked_indices(index, x.shape(), axis, "gather"));
}

/// For dim 1: `x` with `x[i][index[i][j]] = source[i][j]`. Of repeated indices the last wins.
template <TensorLike X, IndexTensor I, TensorLike Source>
TensorOf<X> scatter(const X& x, Index dim, const I& index, const Source& source) {
  return detail::scatter<false>(x, dim, index, source);
}

/// `scatter` with `+=`, so repeated indices add up.
template <TensorLike X, IndexTensor I, TensorLike Source>
TensorOf<X> scatter_add(const X& x, Index dim, const I& index, const Source& source) {
  return detail::scatter<true>(x, dim, index, source);
}

/// The positions of `dim` that a one-dimensional index names.
template <TensorLike X, IndexTensor I>
TensorOf<X> index_select(const X& x, Index dim, const I& index) {
  constexpr std::string_view name = "index_select";
  const int axis = x.shape().axis(dim, name);
  require(index.dim() == 1, name, "the index must have one axis, but its shape is ", index.shape());
  return apply_op(detail::SelectRowsOp<ElementOf<X>, DeviceOf<X>>{name, axis, {}}, x,
                  detail::checked_indices(index, x.shape(), axis, name));
}

/// Rows of `weight` [count, width] for ids of any shape. Row `padding_idx` gets a zero gradient.
template <IndexTensor I, FloatingTensor W>
TensorOf<W> embedding(const I& ids, const W& weight, std::optional<Index> padding_idx = {}) {
  constexpr std::string_view name = "embedding";
  require(weight.dim() == 2, name, "the weight must be [count, width], but it is ", weight.shape());
  require(!padding_idx || (*padding_idx >= 0 && *padding_idx < weight.size(0)), name,
          "padding_idx ", padding_idx.value_or(0), " must be a row of ", weight.shape());
  return apply_op(detail::SelectRowsOp<ElementOf<W>, DeviceOf<W>>{name, 0, padding_idx},
                  detail::as_weight(weight), detail::checked_indices(ids, weight.shape(), 0, name));
}

/// `x` with `x[indices[0], indices[1], ...] = values`, or `+=`. The indices address the leading
/// axes; they broadcast together, and `values` broadcasts to what they select.
template <TensorLike X, TensorLike Values>
TensorOf<X> index_put(const X& x, const std::vector<Tensor<Index, DeviceOf<X>>>& indices,
                      const Values& values, bool accumulate = false) {
  constexpr std::string_view name = "index_put";
  const auto axes = static_cast<int>(indices.size());
  require(axes > 0 && axes <= x.dim(), name, axes, " index tensors do not fit shape ", x.shape(),
          "; give one for each leading axis");
  auto row = zeros<Index, DeviceOf<X>>({});
  for (int axis = 0; axis < axes; ++axis) {
    detail::broadcast(row.shape(), indices[axis].shape(), name);
    row = row * x.size(axis) + detail::checked_indices(indices[axis], x.shape(), axis, name);
  }
  Shape selected = row.shape();
  for (const Index size : x.shape().slice(axes, x.dim())) selected.push_back(size);
  require(detail::try_broadcast(values.shape(), selected) == selected, name, "values of shape ",
          values.shape(), " do not broadcast to the selected ", selected);

  const detail::AxisSplit split = detail::split_around(x.shape(), 0, axes);
  const Shape written{row.numel(), split.inner};
  const auto rows = x.reshape({split.size, split.inner});
  const auto index = row.reshape({row.numel(), 1}).expand(written);
  const auto source = values.expand(selected).reshape(written);
  if constexpr (!BoolTensor<X>) {
    if (accumulate) return scatter_add(rows, 0, index, source).reshape(x.shape());
  }
  require(!accumulate, name, "bools cannot be accumulated");
  return scatter(rows, 0, index, source).reshape(x.shape());
}

/// The given axes in reverse order.
template <TensorLike X>
TensorOf<X> flip(const X& x, const Dims& dims) {
  TensorOf<X> result = x;
  for (const Index axis : detail::distinct_axes(x.shape(), dims, "flip")) {
    result = index_select(result, axis, arange<Index, DeviceOf<X>>(x.size(axis) - 1, -1, -1));
  }
  return result;
}

/// A new last axis with 1 at each label and 0 elsewhere.
template <Element T = Index, IndexTensor I>
Tensor<T, DeviceOf<I>> one_hot(const I& labels, Index num_classes) {
  Shape shape = labels.shape();
  shape.push_back(num_classes);
  detail::check_sizes(shape, "one_hot");
  const auto checked = detail::checked_indices(labels, shape, labels.dim(), "one_hot");
  return cast<T>(checked.unsqueeze(-1) == arange<Index, DeviceOf<I>>(num_classes));
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/indexing.ipp"
#endif
