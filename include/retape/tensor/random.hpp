// Tensors of random numbers. Each call takes one draw from the generator, by default the thread's.
#pragma once

#include <span>

#include "retape/core/distributions.hpp"
#include "retape/core/random.hpp"
#include "retape/tensor/creation.hpp"

namespace retape {

namespace detail {
void write_random_order(std::span<Index> order, const RandomDraw& draw);
}  // namespace detail

/// Uniform in [0, 1).
template <Floating T, DeviceTag Device = Cpu>
Tensor<T, Device> rand(const Shape& shape, Generator* generator = nullptr) {
  return detail::make_tensor<T, Device>(shape, "rand", [&](T* data) {
    detail::Backend<Device>::template sample<detail::Uniform<T>>(detail::draw_from(generator),
                                                                 shape.numel(), data);
  });
}

/// Standard normal.
template <Floating T, DeviceTag Device = Cpu>
Tensor<T, Device> randn(const Shape& shape, Generator* generator = nullptr) {
  return detail::make_tensor<T, Device>(shape, "randn", [&](T* data) {
    detail::Backend<Device>::template sample<detail::Normal>(detail::draw_from(generator),
                                                             shape.numel(), data);
  });
}

/// Uniform integers in [low, high).
template <std::integral T = Index, DeviceTag Device = Cpu>
Tensor<T, Device> randint(Index low, Index high, const Shape& shape,
                          Generator* generator = nullptr) {
  require(low < high, "randint", "low ", low, " must be below high ", high);
  require(std::cmp_equal(+static_cast<T>(low), low) &&
              std::cmp_equal(+static_cast<T>(high - 1), high - 1),
          "randint", "[", low, ", ", high, ") does not fit ", detail::element_name<T>());
  return detail::make_tensor<T, Device>(shape, "randint", [&](T* data) {
    detail::Backend<Device>::integers(detail::draw_from(generator), low, high, shape.numel(), data);
  });
}

/// 0 to count - 1, shuffled.
template <DeviceTag Device = Cpu>
Tensor<Index, Device> randperm(Index count, Generator* generator = nullptr) {
  const auto order = detail::make_tensor<Index, Cpu>({count}, "randperm", [&](Index* data) {
    const RandomDraw draw = detail::draw_from(generator);
    if (detail::rehearsing()) return;
    detail::write_random_order({data, static_cast<std::size_t>(count)}, draw);
  });
  return order.template to<Device>();
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/tensor/random.ipp"
#endif
