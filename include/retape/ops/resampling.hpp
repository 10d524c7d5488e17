// Linear maps of an image that treat rows and columns apart: interpolation and averaging.
#pragma once

#include <array>
#include <string_view>

#include "retape/core/fold.hpp"
#include "retape/ops/image_axes.hpp"
#include "retape/ops/taps.hpp"
#include "retape/tensor/apply.hpp"

namespace retape::detail {

template <class From, class To>
struct ApplyTaps {
  using C = Wide<From>;
  const Index* starts;
  const Index* places;
  const C* weights;
  Index inputs, outputs, depth;
  const From* from;
  To* to;

  template <int n>
  RETAPE_HOST_DEVICE void run(Index outer, Index place, Index inner) const {
    if (starts[place + 1] - starts[place] > longest_plain_sum) {
      for (int i = 0; i < n; ++i) sum<double, 1>(outer, place, inner + i);
    } else {
      sum<C, n>(outer, place, inner);
    }
  }

  template <class Sum, int n>
  RETAPE_HOST_DEVICE void sum(Index outer, Index place, Index inner) const {
    std::array<Sum, n> sums{};
    for (Index k = starts[place]; k < starts[place + 1]; ++k) {
      const From* source = from + (outer * inputs + places[k]) * depth + inner;
      for (int i = 0; i < n; ++i) sums[i] += weights[k] * convert<C>(source[i]);
    }
    To* target = to + (outer * outputs + place) * depth + inner;
    for (int i = 0; i < n; ++i) target[i] = convert<To>(sums[i]);
  }
};

template <Floating T, DeviceTag Device>
struct ResampleOp {
  static constexpr bool rehearsable = true;
  std::string_view name;
  ImageAxes axes;
  Taps down;
  Taps across;

  Shape shape(InputShapes /*in*/) const { return axes.resized({down.outputs, across.outputs}); }
  double cost(InputShapes in) const {
    return 4.0 * static_cast<double>(in[0].numel() + shape(in).numel());
  }
  Reads reads(Wanted /*wanted*/) const { return {}; }

  void forward(const Forward<T, Device>& pass) const {
    resample({down, false}, {across, false}, pass.input_data(0), pass.output());
  }
  void backward(const Backward<T, Device>& pass) const {
    resample({down, true}, {across, true}, pass.output_grad_data(), pass.input_grad(0));
  }

 private:
  using C = Wide<T>;
  using Table = TapTable<C, Device>;

  /// The pass along the rows is the slower one, so it gets the fewer rows.
  void resample(const Table& rows, const Table& columns, const T* from, T* to) const {
    const Index planes = axes.planes();
    const Index depth = axes.depth();
    const bool grows = rows.outputs > rows.inputs;
    const Shape between = grows ? Shape{planes, rows.inputs, columns.outputs, depth}
                                : Shape{planes, rows.outputs, columns.inputs, depth};
    const Array half_done = Array::allocate(array_type<C, Device>, between);
    if (grows) {
      apply(columns, planes * between[1], depth, from, half_done.data<C>());
      apply(rows, planes, between[2] * depth, half_done.data<const C>(), to);
    } else {
      apply(rows, planes, between[2] * depth, from, half_done.data<C>());
      apply(columns, planes * between[1], depth, half_done.data<const C>(), to);
    }
  }

  template <class From, class To>
  void apply(const Table& taps, Index outer, Index inner, const From* from, To* to) const {
    Backend<Device>::each_cell(name, {outer, taps.outputs, inner},
                               ApplyTaps<From, To>{taps.starts(), taps.places(), taps.weights(),
                                                   taps.inputs, taps.outputs, inner, from, to});
  }
};

/// `taps_along` is called with `&Size2d::height` and `&Size2d::width`.
template <FloatingTensor X>
TensorOf<X> resample(std::string_view op, const X& x, const ImageAxes& axes,
                     const auto& taps_along) {
  using Op = ResampleOp<ElementOf<X>, DeviceOf<X>>;
  return apply_op(Op{op, axes, taps_along(&Size2d::height), taps_along(&Size2d::width)}, x);
}

}  // namespace retape::detail
