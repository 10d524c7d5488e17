// Linear maps of an image that treat rows and columns apart: interpolation and averaging.
#pragma once

#include <array>
#include <numeric>
#include <string_view>
#include <vector>

#include "retape/ops/image_axes.hpp"
#include "retape/tensor/apply.hpp"
#include "retape/tensor/creation.hpp"

namespace retape::detail {

/// A sparse matrix by rows: for each place along an axis, the places that it is a sum of.
struct Taps {
  Index inputs = 0;
  std::vector<Index> starts{0};
  std::vector<Index> places{};
  std::vector<double> weights{};

  Index outputs() const { return std::ssize(starts) - 1; }

  void add(Index place, double weight) {
    places.push_back(place);
    weights.push_back(weight);
  }
  void end_output() { starts.push_back(std::ssize(places)); }

  Taps transposed() const {
    Taps result{outputs(), std::vector<Index>(inputs + 1), places, weights};
    for (const Index place : places) ++result.starts[place + 1];
    std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
    std::vector<Index> next = result.starts;
    for (Index output = 0; output < outputs(); ++output) {
      for (Index k = starts[output]; k < starts[output + 1]; ++k) {
        const Index at = next[places[k]]++;
        result.places[at] = output;
        result.weights[at] = weights[k];
      }
    }
    return result;
  }
};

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
    std::array<C, n> sums{};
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

  Shape shape(InputShapes /*in*/) const { return axes.resized({down.outputs(), across.outputs()}); }
  double cost(InputShapes in) const {
    return 4.0 * static_cast<double>(in[0].numel() + shape(in).numel());
  }
  Reads reads(Wanted /*wanted*/) const { return {}; }

  void forward(const Forward<T, Device>& pass) const {
    resample(down, across, pass.input(0).data(), pass.output());
  }
  void backward(const Backward<T, Device>& pass) const {
    resample(down.transposed(), across.transposed(), pass.output_grad_data(), pass.input_grad(0));
  }

 private:
  using C = Wide<T>;

  /// The pass along the rows is the slower one, so it gets the fewer rows.
  void resample(const Taps& rows, const Taps& columns, const T* from, T* to) const {
    const Index planes = axes.planes();
    const Index depth = axes.depth();
    const bool grows = rows.outputs() > rows.inputs;
    const Shape between = grows ? Shape{planes, rows.inputs, columns.outputs(), depth}
                                : Shape{planes, rows.outputs(), columns.inputs, depth};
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
  void apply(const Taps& taps, Index outer, Index inner, const From* from, To* to) const {
    const auto starts = tensor<Index, Device>({taps.starts.size()}, taps.starts);
    const auto places = tensor<Index, Device>({taps.places.size()}, taps.places);
    const auto weights = tensor<C, Device>({taps.weights.size()}, taps.weights);
    Backend<Device>::each_cell(name, {outer, taps.outputs(), inner},
                               ApplyTaps<From, To>{starts.data(), places.data(), weights.data(),
                                                   taps.inputs, taps.outputs(), inner, from, to});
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
