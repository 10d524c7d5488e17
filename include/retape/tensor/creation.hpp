// Tensors from numbers.
#pragma once

#include <algorithm>
#include <cmath>
#include <initializer_list>
#include <memory>
#include <ranges>

#include "retape/tensor/tensor.hpp"

namespace retape {

/// A copy of `values` in row-major order, converted to T.
template <Element T, DeviceTag Device = Cpu, std::ranges::sized_range Values>
  requires Element<std::ranges::range_value_t<Values>>
Tensor<T, Device> tensor(const Shape& shape, const Values& values) {
  using From = std::ranges::range_value_t<Values>;
  const std::size_t count = std::ranges::size(values);
  detail::check_sizes(shape, "tensor");
  require(std::cmp_equal(count, shape.numel()), "tensor", "shape ", shape, " needs ", shape.numel(),
          " values, but there are ", count);
  return detail::make_tensor<T, Device>(shape, "tensor", [&](T* data) {
    if constexpr (std::ranges::contiguous_range<Values> && std::same_as<From, T>) {
      detail::StorageBackend<Device>::upload(std::ranges::data(values), data, count * sizeof(T));
    } else {
      const auto host = std::make_unique_for_overwrite<T[]>(count);  // NOLINT(*-avoid-c-arrays)
      std::ranges::transform(values, host.get(), detail::convert<T, From>);
      detail::StorageBackend<Device>::upload(host.get(), data, count * sizeof(T));
    }
  });
}

/// From a braced list: `tensor<float>({2}, {0.5, 1})`.
template <Element T, DeviceTag Device = Cpu>
Tensor<T, Device> tensor(const Shape& shape, std::initializer_list<Wide<T>> values) {
  return tensor<T, Device, std::initializer_list<Wide<T>>>(shape, values);
}

/// One value throughout. The shape `{}` gives a single element without axes.
template <Element T, DeviceTag Device = Cpu, Element Number>
Tensor<T, Device> full(const Shape& shape, Number value) {
  return detail::make_tensor<T, Device>(shape, "full", [&](T* data) {
    detail::StorageBackend<Device>::fill(
        detail::Strided<T>{data, detail::Layout::contiguous(shape)}, detail::convert<T>(value));
  });
}

template <Element T, DeviceTag Device = Cpu>
Tensor<T, Device> zeros(const Shape& shape) {
  detail::check_sizes(shape, "zeros");
  return full<T, Device>(shape, 0);
}

template <Element T, DeviceTag Device = Cpu>
Tensor<T, Device> ones(const Shape& shape) {
  detail::check_sizes(shape, "ones");
  return full<T, Device>(shape, 1);
}

/// These take the shape, type and device of `x`, and are not on the tape.
template <TensorLike X, Element Number>
TensorOf<X> full_like(const X& x, Number value) {
  return full<ElementOf<X>, DeviceOf<X>>(x.shape(), value);
}

template <TensorLike X>
TensorOf<X> zeros_like(const X& x) {
  return full_like(x, 0);
}

template <TensorLike X>
TensorOf<X> ones_like(const X& x) {
  return full_like(x, 1);
}

namespace detail {

/// What a sequence of T is counted in.
template <Element T>
using Counter = std::conditional_t<Floating<T>, double, Index>;

template <Element T, DeviceTag Device>
Tensor<T, Device> sequence(Index count, Counter<T> start, Counter<T> step, std::string_view op) {
  return make_tensor<T, Device>(
      {count}, op, [&](T* data) { StorageBackend<Device>::sequence(count, start, step, data); });
}

}  // namespace detail

/// start, start + step, ... up to but not including `end`.
template <Element T = Index, DeviceTag Device = Cpu>
Tensor<T, Device> arange(detail::Counter<T> start, detail::Counter<T> end,
                         detail::Counter<T> step = 1) {
  const double count = std::ceil(static_cast<double>(end - start) / static_cast<double>(step));
  require(count >= 0 && count <= detail::max_elements, "arange", "steps of ", step,
          " do not lead from ", start, " to ", end);
  return detail::sequence<T, Device>(static_cast<Index>(count), start, step, "arange");
}

/// 0, 1, ... up to but not including `end`.
template <Element T = Index, DeviceTag Device = Cpu>
Tensor<T, Device> arange(detail::Counter<T> end) {
  return arange<T, Device>(0, end);
}

/// `steps` evenly spaced numbers, from `start` to `end` inclusive.
template <Floating T, DeviceTag Device = Cpu>
Tensor<T, Device> linspace(double start, double end, Index steps) {
  const double step = steps > 1 ? (end - start) / static_cast<double>(steps - 1) : 0;
  return detail::sequence<T, Device>(steps, start, step, "linspace");
}

}  // namespace retape
