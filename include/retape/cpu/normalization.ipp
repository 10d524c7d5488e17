#pragma once

#include <algorithm>
#include <cmath>

#include "retape/core/instances.hpp"
#include "retape/cpu/normalization.hpp"
#include "retape/cpu/reduction.hpp"

namespace retape::detail::cpu {

/// One row of affine factors in the wide type, so that the loops need no case for an absent one.
template <class C>
class AffineRow : public Scratch<C> {
 public:
  template <class T>
  AffineRow(const T* values, Index width, C absent) : Scratch<C>(width) {
    if (rehearsing()) return;
    for (Index i = 0; i < width; ++i) {
      this->data()[i] = values != nullptr ? convert<C>(values[i]) : absent;
    }
  }
};

template <class T>
void Normalization::normalize(const NormArguments<T>& args, const NormResidual<T>& residual,
                              const T* bias, T* output, Wide<T>* statistics) {
  using C = Wide<T>;
  const Index width = args.rows.width;
  const AffineRow<C> weights(args.weight, width, 1);
  const AffineRow<C> biases(bias, width, 0);
  const C share = 1 / static_cast<C>(std::max<Index>(width, 1));
  parallel_for(args.rows.count, width, [=, w = weights.data(), b = biases.data()](Index row) {
    const T* input = args.input + row * width;
    if (residual.addend != nullptr) {
      T* sum = residual.sum + row * width;
      for_lanes(width, [=, addend = residual.addend + row * width](Index i) {
        sum[i] = convert<T>(convert<C>(input[i]) + convert<C>(addend[i]));
      });
      input = sum;
    }
    const auto x = [input](Index i) { return convert<C>(input[i]); };
    const C mean = args.centered ? sum_lanes<C>(width, x) * share : C{0};
    const C squares = sum_lanes<C>(width, [=](Index i) { return (x(i) - mean) * (x(i) - mean); });
    const C scale = 1 / std::sqrt(squares * share + static_cast<C>(args.eps));
    T* y = output + row * width;
    for_lanes(width, [=](Index i) { y[i] = convert<T>((x(i) - mean) * scale * w[i] + b[i]); });
    statistics[2 * row] = mean;
    statistics[2 * row + 1] = scale;
  });
}

// The affine gradients are summed per block of rows, in the same pass, and then over blocks.
template <class T>
void Normalization::normalize_backward(const NormArguments<T>& args, const Wide<T>* statistics,
                                       const T* output_grad, const T* input_grad_so_far,
                                       const NormGradients<T>& grads) {
  using C = Wide<T>;
  constexpr Index block = 64;
  const Index width = args.rows.width;
  const Index blocks = ceil_div(args.rows.count, block);
  const AffineRow<C> weights(args.weight, width, 1);
  const Scratch<C> weight_sums(blocks * width);
  const Scratch<C> bias_sums(blocks * width);
  const C share = 1 / static_cast<C>(std::max<Index>(width, 1));

  parallel_for(blocks, block * width, [&, width, share, w = weights.data()](Index task) {
    C* dw = weight_sums.data() + task * width;
    C* db = bias_sums.data() + task * width;
    std::fill_n(dw, width, C{0});
    std::fill_n(db, width, C{0});
    for (Index row = task * block; row < std::min((task + 1) * block, args.rows.count); ++row) {
      const C scale = statistics[2 * row + 1];
      const auto unit = [=, at = args.input + row * width, mean = statistics[2 * row]](Index i) {
        return (convert<C>(at[i]) - mean) * scale;
      };
      const auto dy = [at = output_grad + row * width](Index i) { return convert<C>(at[i]); };
      for_lanes(width, [=](Index i) {
        dw[i] += dy(i) * unit(i);
        db[i] += dy(i);
      });
      if (grads.input == nullptr) continue;

      const auto du = [=](Index i) { return dy(i) * w[i]; };
      const C mean_du = args.centered ? sum_lanes<C>(width, du) * share : C{0};
      const C along = sum_lanes<C>(width, [=](Index i) { return du(i) * unit(i); }) * share;
      const auto term = [=](Index i) { return scale * (du(i) - mean_du - unit(i) * along); };
      T* dx = grads.input + row * width;
      if (input_grad_so_far == nullptr) {
        for_lanes(width, [=](Index i) { dx[i] = convert<T>(term(i)); });
      } else {
        for_lanes(width, [=, so_far = input_grad_so_far + row * width](Index i) {
          dx[i] = convert<T>(term(i) + convert<C>(so_far[i]));
        });
      }
    }
  });

  const AxisSplit split{1, blocks, width};
  if (grads.weight != nullptr) Reductions::fold<Fold::sum>(split, weight_sums.data(), grads.weight);
  if (grads.bias != nullptr) Reductions::fold<Fold::sum>(split, bias_sums.data(), grads.bias);
}

#ifdef RETAPE_COMPILED
#define RETAPE_NORMALIZATION_KERNELS(MARK, T) \
  MARK(Normalization::normalize<T>)           \
  MARK(Normalization::normalize_backward<T>)
RETAPE_FOR_FLOATING_TYPES(RETAPE_NORMALIZATION_KERNELS, RETAPE_INSTANTIATE)
#endif

}  // namespace retape::detail::cpu
