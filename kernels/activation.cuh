// An activation that is chosen at run time, and its gradient. A thread makes that choice once for
// its whole pack.
#pragma once

#include "retape/core/activations.hpp"
#include "retape/kernels/walk.cuh"

namespace retape::detail::kernels {

/// out = activation(x), for contiguous elements. If `backward`, `out` comes in as the gradient of
/// that result, and leaves as the gradient of x.
template <class T, bool backward>
struct Activate {
  static constexpr int operands = 2;
  nn::Activation activation;
  const T* x;
  T* out;

  template <int n>
  __device__ __forceinline__ void run(const Place<operands>& place) const {
    const Index at = place.offsets[0];
    const auto values = load_wide<n>(x + at);
    const auto gradients = backward ? load_wide<n>(out + at) : values;
    store(out + at, with_activation(activation, [&](auto functor) {
            return make_pack<n>([&](int i) {
              return backward ? activation_grad(functor, values[i], gradients[i])
                              : functor.value(values[i]);
            });
          }));
  }
};

}  // namespace retape::detail::kernels
