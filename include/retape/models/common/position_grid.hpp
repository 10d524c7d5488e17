// Position embeddings for another grid of patches. A table is [..., 1 + rows * columns, width], and
// its first row is the class token's.
#pragma once

#include <string_view>
#include <utility>

#include "retape/ops/concat.hpp"
#include "retape/ops/interpolate.hpp"
#include "retape/tensor/parameter.hpp"

namespace retape::detail {

Size2d patch_grid(Size2d image, Index patch_size, std::string_view model);

/// Interpolates the patches' rows, and returns them as [1, rows, columns, width].
template <Floating T, DeviceTag Device>
Tensor<T, Device> patch_positions(const Tensor<T, Device>& table, Size2d from, Size2d to) {
  return interpolate(table.slice(-2, 1).reshape({1, from.height, from.width, table.size(-1)}), to,
                     {.mode = Interpolation::bicubic, .channels_last = true});
}

template <Floating T, DeviceTag Device>
Tensor<T, Device> resampled_positions(const Tensor<T, Device>& table, Size2d from, Size2d to) {
  if (from == to) return table;
  const Tensor<T, Device> patches =
      patch_positions(table, from, to).reshape(table.shape().with(-2, to.height * to.width));
  return concat({table.narrow(-2, 0, 1), patches}, -2);
}

/// Replaces the parameter. A 16-bit one is interpolated from its master.
template <Floating T, DeviceTag Device>
void resize_positions(Parameter<T, Device>& positions, Size2d from, Size2d to) {
  if (from == to) return;
  const ParameterState& old = *Access::state(positions).get();
  const auto table = resampled_positions(constant<Wide<T>, Device>(old.widened_copy()), from, to);
  auto resized = Parameter<T, Device>::zeros(table.shape());
  Access::state(resized)->set_lasting_master(old.has_lasting_master());
  resized.requires_grad_(old.trainable).copy_(table);
  positions = std::move(resized);
}

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/models/common/position_grid.ipp"
#endif
