#pragma once

#include "retape/core/kernel_arguments.hpp"
#include "retape/ops/matmul.hpp"

namespace retape {

namespace detail {

template <Floating T, DeviceTag Device>
struct LinearOp {
  static constexpr std::string_view name = "linear";
  static constexpr bool rehearsable = true;
  static constexpr int x = 0, weight = 1, bias = 2;

  Shape shape(InputShapes in) const {
    require(in[weight].rank() == 2 && in[x].rank() > 0 && in[x][-1] == in[weight][1], name,
            "an input of shape ", in[x], " does not fit a weight of ", in[weight],
            "; they must be [..., in] and [out, in]");
    if (in.has(bias)) {
      require(in[bias] == Shape{in[weight][0]}, name, "a bias of shape ", in[bias],
              " does not fit a weight of ", in[weight], "; they must be [out] and [out, in]");
    }
    return in[x].with(-1, in[weight][0]);
  }

  double cost(InputShapes in) const {
    return 2.0 * static_cast<double>(in[x].numel()) * static_cast<double>(in[weight][0]);
  }

  Reads reads(Wanted wanted) const {
    return Reads{}.input(x, wanted[weight]).input(weight, wanted[x]);
  }

  void forward(const Forward<T, Device>& pass) const {
    multiply_into(pass.output(), as_matrix(pass.input(x)), pass.input(weight).transpose(0, 1),
                  pass.input(bias).data());
  }

  void backward(const Backward<T, Device>& pass) const {
    const Tensor<T, Device> gradient = as_matrix(pass.output_grad());
    if (auto* target = pass.template input_grad<Wide<T>>(bias)) {
      Backend<Device>::template fold<Fold::sum>(split_around(gradient.shape(), 0), gradient.data(),
                                                target);
    }
    if (pass.wants(weight)) {
      give_product(pass, weight, gradient.transpose(0, 1), as_matrix(pass.input(x)));
    }
    if (pass.wants(x)) give_product(pass, x, gradient, pass.input(weight));
  }
};

}  // namespace detail

/// `x * transpose(weight) + bias`, for x [..., in], weight [out, in] and an optional bias [out].
template <FloatingTensor X, FloatingTensor W, FloatingTensor B = TensorOf<X>>
TensorOf<X> linear(const X& x, const W& weight, const B& bias = {}) {
  detail::check_same_type<X, W, B>();
  return apply_op(detail::LinearOp<ElementOf<X>, DeviceOf<X>>{}, x, weight, bias);
}

}  // namespace retape
