// Ops that assemble a tensor from windows: concat, stack, pad, slice_scatter, repeat, roll.
#pragma once

#include <initializer_list>
#include <limits>
#include <vector>

#include "retape/tensor/apply.hpp"

namespace retape {

namespace detail {

template <Element T, DeviceTag Device>
struct ConcatOp {
  static constexpr std::string_view name = "concat";
  static constexpr bool accepts_strides = true;
  static constexpr bool rehearsable = true;
  int axis;

  Shape shape(InputShapes in) const {
    Shape result = in[0].with(axis, 0);
    for (int i = 0; i < in.size(); ++i) {
      require(in[i].rank() == in[0].rank() && in[i].with(axis, 0) == in[0].with(axis, 0), name,
              "shapes ", in[0], " and ", in[i], " must be equal except in dim ", axis);
      result[axis] += in[i][axis];
    }
    return result;
  }

  Reads reads(Wanted /*wanted*/) const { return {}; }

  void forward(const Forward<T, Device>& pass) const {
    const Layout whole = Layout::contiguous(pass.output_shape());
    Index start = 0;
    for (int i = 0; i < pass.input_count(); ++i) {
      const Index count = pass.input_shape(i)[axis];
      Backend<Device>::copy(strided(pass.input(i)),
                            Strided<T>{pass.output(), whole.sliced(axis, start, count)});
      start += count;
    }
  }

  void backward(const Backward<T, Device>& pass) const
    requires Floating<T>
  {
    Index start = 0;
    for (int i = 0; i < pass.input_count(); ++i) {
      pass.add_input_grad(i, pass.output_grad().narrow(axis, start, pass.input_shape(i)[axis]));
      start += pass.input_shape(i)[axis];
    }
  }
};

template <Element T, DeviceTag Device>
struct PadOp {
  static constexpr std::string_view name = "pad";
  static constexpr bool accepts_strides = true;
  static constexpr bool rehearsable = true;
  Shape padded;
  Shape before;
  T value;

  Shape shape(InputShapes /*in*/) const { return padded; }
  Reads reads(Wanted /*wanted*/) const { return {}; }

  void forward(const Forward<T, Device>& pass) const {
    Strided<T> target{pass.output(), Layout::contiguous(padded)};
    Backend<Device>::fill(target, value);
    for (int axis = 0; axis < padded.rank(); ++axis) {
      target.layout = target.layout.sliced(axis, before[axis], pass.input_shape(0)[axis]);
    }
    Backend<Device>::copy(strided(pass.input(0)), target);
  }

  void backward(const Backward<T, Device>& pass) const
    requires Floating<T>
  {
    Tensor<T, Device> inside = pass.output_grad();
    for (int axis = 0; axis < padded.rank(); ++axis) {
      inside = inside.narrow(axis, before[axis], pass.input_shape(0)[axis]);
    }
    pass.add_input_grad(0, inside);
  }
};

template <Element T, DeviceTag Device>
struct SliceScatterOp {
  static constexpr std::string_view name = "slice_scatter";
  static constexpr bool accepts_strides = true;
  static constexpr bool rehearsable = true;
  Window window;

  Shape shape(InputShapes in) const {
    const Shape slice = in[0].with(window.axis, window.count);
    require(in[1] == slice, name, "the source has shape ", in[1], " and the slice of ", in[0],
            " has ", slice, "; they must be equal");
    return in[0];
  }

  Reads reads(Wanted /*wanted*/) const { return {}; }

  void forward(const Forward<T, Device>& pass) const {
    pass.set_output(0, pass.input(0));
    Backend<Device>::copy(strided(pass.input(1)), slice_of(pass.output(), pass.output_shape()));
  }

  void backward(const Backward<T, Device>& pass) const
    requires Floating<T>
  {
    pass.add_input_grad(1, constant<T, Device>(window.of(variable_of(pass.output_grad()).array)));
    if (T* gradient = pass.input_grad(0)) {
      const Shape& shape = pass.input_shape(0);
      Backend<Device>::copy(strided(pass.output_grad()),
                            Strided<T>{gradient, Layout::contiguous(shape)});
      Backend<Device>::fill(slice_of(gradient, shape), T{});
    }
  }

 private:
  Strided<T> slice_of(T* data, const Shape& shape) const {
    return {data,
            Layout::contiguous(shape).sliced(window.axis, window.start, window.count, window.step)};
  }
};

template <class Range>
concept TensorRange =
    std::ranges::input_range<Range> && TensorLike<std::ranges::range_value_t<Range>>;

template <TensorRange Range>
auto tensors_of(const Range& range) {
  std::vector<TensorOf<std::ranges::range_value_t<Range>>> tensors;
  for (const auto& item : range) tensors.push_back(item.eval());
  return tensors;
}

}  // namespace detail

/// Joins tensors along an existing axis.
template <detail::TensorRange Range>
auto concat(const Range& tensors, Index dim = 0) {
  using Item = std::ranges::range_value_t<Range>;
  const auto parts = detail::tensors_of(tensors);
  require(!parts.empty(), "concat", "it needs at least one tensor");
  const int axis = parts.front().shape().axis(dim, "concat");
  return apply_op(detail::ConcatOp<ElementOf<Item>, DeviceOf<Item>>{axis}, parts);
}

/// Joins tensors of one shape along a new axis.
template <detail::TensorRange Range>
auto stack(const Range& tensors, Index dim = 0) {
  auto parts = detail::tensors_of(tensors);
  require(!parts.empty(), "stack", "it needs at least one tensor");
  const Shape shape = parts.front().shape();
  const int places = shape.rank() + 1;
  require(dim >= -places && dim < places, "stack", "dim ", dim,
          " is out of range for tensors of shape ", shape, "; it must lie in [", -places, ", ",
          places, ")");
  for (auto& part : parts) {
    require(part.shape() == shape, "stack", "shapes ", shape, " and ", part.shape(),
            " must be equal");
    part = part.unsqueeze(dim);
  }
  return concat(parts, dim);
}

/// Joins a braced list: `concat({a, b}, -1)`.
template <TensorLike X>
  requires(!std::same_as<X, Tensor<float>>)
TensorOf<X> concat(std::initializer_list<X> tensors, Index dim = 0) {
  return concat(detail::tensors_of(tensors), dim);
}

template <TensorLike X>
  requires(!std::same_as<X, Tensor<float>>)
TensorOf<X> stack(std::initializer_list<X> tensors, Index dim = 0) {
  return stack(detail::tensors_of(tensors), dim);
}

// A list that mixes tensors, expressions and parameters has no type to deduce, so any other than
// float is named: `concat<T, Device>({-b, a}, -1)`.

template <Element T = float, DeviceTag Device = Cpu>
Tensor<T, Device> concat(std::initializer_list<std::type_identity_t<Tensor<T, Device>>> tensors,
                         Index dim = 0) {
  return concat(detail::tensors_of(tensors), dim);
}

template <Element T = float, DeviceTag Device = Cpu>
Tensor<T, Device> stack(std::initializer_list<std::type_identity_t<Tensor<T, Device>>> tensors,
                        Index dim = 0) {
  return stack(detail::tensors_of(tensors), dim);
}

/// Adds `value` around `x`. `widths` are pairs of (before, after), starting from the last axis.
template <TensorLike X>
TensorOf<X> pad(const X& x, const std::vector<Index>& widths, Wide<ElementOf<X>> value = 0) {
  require(widths.size() % 2 == 0 && std::ssize(widths) <= 2 * x.dim(), "pad", widths.size(),
          " widths do not fit shape ", x.shape(), "; give two per padded axis, from the last");
  Shape padded = x.shape();
  Shape before(std::vector<Index>(padded.size()));
  for (int i = 0; i < std::ssize(widths); ++i) {
    require(widths[i] >= 0 && widths[i] <= detail::max_elements, "pad", "width ", widths[i],
            " for shape ", x.shape(), " must lie in [0, 2^48]; to crop, use slice");
    padded[-1 - i / 2] += widths[i];
    if (i % 2 == 0) before[-1 - i / 2] = widths[i];
  }
  using T = ElementOf<X>;
  return apply_op(detail::PadOp<T, DeviceOf<X>>{padded, before, detail::convert<T>(value)}, x);
}

/// `x`, with `source` in place of `x.slice(dim, start, end, step)`.
template <TensorLike X, TensorLike Source>
TensorOf<X> slice_scatter(const X& x, const Source& source, Index dim = 0, Index start = 0,
                          Index end = std::numeric_limits<Index>::max(), Index step = 1) {
  detail::check_same_type<X, Source>();
  const auto window = detail::Window::slice(x.shape(), dim, start, end, step, "slice_scatter");
  return apply_op(detail::SliceScatterOp<ElementOf<X>, DeviceOf<X>>{window}, x, source);
}

/// Tiles `x` the given number of times along each axis.
template <TensorLike X>
TensorOf<X> repeat(const X& x, const Shape& repeats) {
  detail::check_sizes(repeats, "repeat");
  require(repeats.rank() >= x.dim(), "repeat", "repeats ", repeats, " do not fit shape ", x.shape(),
          "; give at least one per axis");
  TensorOf<X> result = x;
  while (result.dim() < repeats.rank()) result = result.unsqueeze(0);
  for (int axis = 0; axis < repeats.rank(); ++axis) {
    if (repeats[axis] == 1) continue;
    const TensorOf<X> single = result.unsqueeze(axis);
    result = single.expand(single.shape().with(axis, repeats[axis])).flatten(axis, axis + 1);
  }
  return result;
}

/// Shifts along `dim`; what falls off the end comes back at the start.
template <TensorLike X>
TensorOf<X> roll(const X& x, Index shift, Index dim) {
  const Index size = x.shape()[x.shape().axis(dim, "roll")];
  const Index cut = size == 0 ? 0 : (size - shift % size) % size;
  return concat({x.slice(dim, cut), x.slice(dim, 0, cut)}, dim);
}

}  // namespace retape
