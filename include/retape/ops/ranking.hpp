// Top-k, sorting and the positions of extremes. NaN sorts as the largest number, but is both the
// maximum and the minimum. Of equal elements the first comes first. Values are gathered, which
// gives them their gradient.
#pragma once

#include <utility>

#include "retape/ops/indexing.hpp"

namespace retape {

/// What `topk`, `sort`, and `max` or `min` along an axis return. The indices are along that axis.
template <Element T, DeviceTag Device = Cpu>
struct Ranked {
  Tensor<T, Device> values;
  Tensor<Index, Device> indices;
};

namespace detail {

template <Element T, DeviceTag Device>
struct RankOp {
  static constexpr bool rehearsable = true;
  std::string_view name;
  int axis;
  Index count;
  bool largest;

  Output<Index> shape(InputShapes in) const {
    require(count >= 0 && count <= in[0][axis], name, "cannot take ", count, " from dim ", axis,
            " of shape ", in[0], "; it must have at least that many");
    return {in[0].with(axis, count)};
  }

  void forward(const Forward<T, Device>& pass) const {
    Backend<Device>::rank(split_around(pass.input_shape(0), axis), count, largest,
                          pass.input_data(0), pass.template output<Index>());
  }
};

template <TensorLike X>
Tensor<Index, DeviceOf<X>> rank(const X& x, Index count, Index dim, bool largest,
                                std::string_view op) {
  return apply_op(RankOp<ElementOf<X>, DeviceOf<X>>{op, x.shape().axis(dim, op), count, largest},
                  x.detach());
}

template <TensorLike X>
auto ranked(const X& x, Index count, Index dim, bool largest, std::string_view op) {
  const auto indices = rank(x, count, dim, largest, op);
  return Ranked<ElementOf<X>, DeviceOf<X>>{gather(x, dim, indices), indices};
}

template <Element T, DeviceTag Device>
Ranked<T, Device> extreme(const Tensor<T, Device>& x, Index dim, bool keepdim, bool largest,
                          std::string_view op) {
  Tensor<T, Device> keys = x.detach();
  if constexpr (Floating<T>) {
    // The minimum is found as the maximum of -x, so that it does not pass over a NaN.
    if (!std::exchange(largest, true)) keys = -keys;
  }
  const auto indices = rank(keys, 1, dim, largest, op);
  Ranked<T, Device> best{gather(x, dim, indices), indices};
  if (!keepdim) best = {best.values.squeeze(dim), best.indices.squeeze(dim)};
  return best;
}

}  // namespace detail

/// The `k` largest or smallest along `dim`, best first.
template <TensorLike X>
auto topk(const X& x, Index k, Index dim = -1, bool largest = true) {
  return detail::ranked(x, k, dim, largest, "topk");
}

/// Sorts along `dim`, by default ascending, and returns the values and their indices.
template <TensorLike X>
auto sort(const X& x, Index dim = -1, bool descending = false) {
  return detail::ranked(x, x.shape()[x.shape().axis(dim, "sort")], dim, descending, "sort");
}

/// The indices of `sort`.
template <TensorLike X>
Tensor<Index, DeviceOf<X>> argsort(const X& x, Index dim = -1, bool descending = false) {
  return detail::rank(x, x.shape()[x.shape().axis(dim, "argsort")], dim, descending, "argsort");
}

/// Returns values and indices. Only the chosen element gets a gradient; `amax` shares it among
/// equals.
template <TensorLike X>
auto max(const X& x, Index dim, bool keepdim = false) {
  return detail::extreme(x.eval(), dim, keepdim, true, "max");
}

template <TensorLike X>
auto min(const X& x, Index dim, bool keepdim = false) {
  return detail::extreme(x.eval(), dim, keepdim, false, "min");
}

/// The indices of `max` or `min`.
template <TensorLike X>
Tensor<Index, DeviceOf<X>> argmax(const X& x, Index dim, bool keepdim = false) {
  return detail::extreme(x.detach(), dim, keepdim, true, "argmax").indices;
}

template <TensorLike X>
Tensor<Index, DeviceOf<X>> argmin(const X& x, Index dim, bool keepdim = false) {
  return detail::extreme(x.detach(), dim, keepdim, false, "argmin").indices;
}

/// The position among all elements, in row-major order.
template <TensorLike X>
Tensor<Index, DeviceOf<X>> argmax(const X& x) {
  return argmax(x.detach().flatten(), 0);
}

template <TensorLike X>
Tensor<Index, DeviceOf<X>> argmin(const X& x) {
  return argmin(x.detach().flatten(), 0);
}

}  // namespace retape
