// Broadcasting's gradient: a sum over the axes that were stretched, in a fixed order.
#pragma once

#include "retape/core/kernel_arguments.hpp"
#include "retape/tensor/methods.hpp"

namespace retape::detail {

template <Floating T, DeviceTag Device>
Array sum_axes(const Array& array, int first, int last) {
  Shape shape = array.shape();
  for (int axis = first; axis < last; ++axis) shape[axis] = 1;
  const Array terms = array.contiguous();
  Array sums = Array::allocate(array_type<Wide<T>, Device>, shape);
  Backend<Device>::template fold<Fold::sum>(split_around(array.shape(), first, last),
                                            terms.data<const T>(), sums.data<Wide<T>>());
  return sums;
}

/// Sums `array`, of type T or its wide type, down to a shape that broadcasts to it.
template <Floating T, DeviceTag Device>
Array sum_to(Array array, const Shape& shape) {
  if (array.shape() == shape) return array;
  const int rank = array.shape().rank();
  const auto is_summed = [&](int axis) {
    return axis < rank - shape.rank() || shape[axis - rank] == 1;
  };
  for (int first = 0, last = 0; first < rank; first = last + 1) {
    last = first;
    while (last < rank && is_summed(last)) ++last;
    if (array.shape().slice(first, last).numel() == 1) continue;
    array = array.type->wide != nullptr ? sum_axes<T, Device>(array, first, last)
                                        : sum_axes<Wide<T>, Device>(array, first, last);
  }
  array = array.contiguous();
  return array.viewed(Layout::contiguous(shape, array.layout.offset));
}

template <Floating T, DeviceTag Device>
class ExpandView final : public ViewOperation {
 public:
  std::string_view name() const override { return "expand"; }
  void backward(BackwardFrame& frame) const override {
    frame.give(0, sum_to<T, Device>(frame.output_gradient(0), frame.inputs[0].array.shape()));
  }
};

template <Floating T, DeviceTag Device>
Variable expand(const Variable& x, const Shape& shape) {
  return view<ExpandView<T, Device>>(x, x.array.layout.expanded(shape));
}

}  // namespace retape::detail
