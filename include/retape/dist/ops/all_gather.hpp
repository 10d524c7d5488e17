// The differentiable all-gather of tensors.
#pragma once

#include "retape/dist/world.hpp"

namespace retape {

namespace detail {

Variable all_gather(const dist::World& world, Variable x);

}  // namespace detail

namespace dist {

/// Returns every rank's rows, joined along dim 0 in the order of the ranks. Ranks may have
/// different numbers of rows. A row's gradient is the sum of its gradients under all ranks' losses.
template <TensorLike X>
TensorOf<X> all_gather(const World& world, const X& x) {
  return detail::Access::wrap<ElementOf<X>, DeviceOf<X>>(
      detail::all_gather(world, detail::variable_of(x)));
}

}  // namespace dist
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/dist/ops/all_gather.ipp"
#endif
