// Dropout and stochastic depth.
#pragma once

#include "retape/core/random.hpp"
#include "retape/tensor/apply.hpp"

namespace retape {

namespace detail {

/// Backward applies the same mask to the gradient, so nothing is saved.
template <Floating T, DeviceTag Device, bool whole_samples>
struct DropoutOp {
  static constexpr std::string_view name = whole_samples ? "drop_path" : "dropout";
  static constexpr bool rehearsable = true;
  DropoutMask mask;

  static Tensor<T, Device> run(const Tensor<T, Device>& x, double p, bool training,
                               Generator* generator) {
    check_probability(p, name);
    require(!whole_samples || x.dim() > 0, name, "shape ", x.shape(), " has no axis of samples");
    if (!training || p == 0) return x;
    return apply_op(DropoutOp{draw_dropout_mask(p, generator, name)}, x);
  }

  Shape shape(InputShapes in) const { return in[0]; }
  Reads reads(Wanted /*wanted*/) const { return {}; }

  void forward(const Forward<T, Device>& pass) const {
    drop(pass.input_shape(0), pass.input_data(0), pass.output());
  }

  void backward(const Backward<T, Device>& pass) const {
    drop(pass.input_shape(0), pass.output_grad_data(), pass.input_grad(0));
  }

 private:
  void drop(const Shape& shape, const T* from, T* to) const {
    if constexpr (whole_samples) {
      Backend<Device>::drop_rows(mask, shape[0], split_around(shape, 0).inner, from, to);
    } else {
      Backend<Device>::dropout(mask, shape.numel(), from, to);
    }
  }
};

}  // namespace detail

/// Zeroes each element with probability `p`, and divides the others by `1 - p`.
template <FloatingTensor X>
TensorOf<X> dropout(const X& x, double p = 0.5, bool training = true,
                    Generator* generator = nullptr) {
  return detail::DropoutOp<ElementOf<X>, DeviceOf<X>, false>::run(x, p, training, generator);
}

/// Stochastic depth: `dropout` of whole samples along the first axis.
template <FloatingTensor X>
TensorOf<X> drop_path(const X& x, double p, bool training = true, Generator* generator = nullptr) {
  return detail::DropoutOp<ElementOf<X>, DeviceOf<X>, true>::run(x, p, training, generator);
}

}  // namespace retape
