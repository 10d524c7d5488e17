// Launches the kernels of LayerNorm and RMSNorm.
#pragma once

#include <algorithm>

#include "retape/cuda/reduction.hpp"
#include "retape/kernels/normalization.cuh"

namespace retape::detail::gpu {

struct Normalization {
  template <class T>
  static void normalize(const NormArguments<T>& args, const NormResidual<T>& residual,
                        const T* bias, T* output, Wide<T>* statistics) {
    with_lanes<T>(fits(args) && aligned(residual.addend, residual.sum, bias, output), [&]<int n>() {
      launch("norm", kernels::normalize<n, T>,
             threads_per_row(args.rows.count, args.rows.width / n, kernels::packs_held_forward),
             args, residual, bias, output, statistics);
    });
  }

  template <class T>
  static void normalize_backward(const NormArguments<T>& args, const Wide<T>* statistics,
                                 const T* output_grad, const T* input_grad_so_far,
                                 const NormGradients<T>& grads) {
    using C = Wide<T>;
    const Index width = args.rows.width;
    with_lanes<T>(fits(args) && aligned(output_grad, input_grad_so_far, grads.input), [&]<int n>() {
      Geometry geometry = threads_per_row(args.rows.count, width / n, kernels::packs_held_backward);
      // Each block writes sums of its own, so there are no more than run at once, unless those sums
      // would then be long.
      const Index resident = resident_blocks(kernels::normalize_backward<n, T>, geometry);
      geometry.blocks =
          std::clamp(resident, ceil_div(geometry.blocks, longest_plain_sum), geometry.blocks);
      const AxisSplit split{1, geometry.blocks * geometry.threads_y, width};
      const Scratch<C> weight_sums(grads.weight != nullptr ? split.size * width : 0);
      const Scratch<C> bias_sums(grads.bias != nullptr ? split.size * width : 0);
      launch("norm", kernels::normalize_backward<n, T>, geometry, args, statistics, output_grad,
             input_grad_so_far,
             {grads.input, grads.weight != nullptr ? weight_sums.data() : nullptr,
              grads.bias != nullptr ? bias_sums.data() : nullptr});
      if (grads.weight != nullptr) {
        Reductions::fold<Fold::sum>(split, weight_sums.data(), grads.weight);
      }
      if (grads.bias != nullptr) Reductions::fold<Fold::sum>(split, bias_sums.data(), grads.bias);
    });
  }

 private:
  template <class T>
  static bool fits(const NormArguments<T>& args) {
    return args.rows.width % lanes<T> == 0 && aligned(args.input, args.weight);
  }
};

}  // namespace retape::detail::gpu
