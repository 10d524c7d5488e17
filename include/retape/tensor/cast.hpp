// Conversion of a tensor to another element type.
#pragma once

#include "retape/tensor/apply.hpp"

namespace retape {

/// Converts the elements. Gradients flow between floating-point types; integers and bools have
/// none.
template <Element To, TensorLike X>
Tensor<To, DeviceOf<X>> cast(const X& x);

namespace detail {

template <class X>
inline constexpr bool is_16_bit_parameter = false;

template <Element From, Element To, DeviceTag Device>
struct CastOp {
  static constexpr std::string_view name = "cast";
  static constexpr bool accepts_strides = true;
  static constexpr bool rehearsable = true;

  Output<To> shape(InputShapes in) const { return {in[0]}; }
  Reads reads(Wanted /*wanted*/) const { return {}; }

  void forward(const Forward<From, Device>& pass) const {
    StorageBackend<Device>::copy(
        strided(pass.input(0)),
        Strided<To>{pass.template output<To>(), Layout::contiguous(pass.output_shape())});
  }

  void backward(const Backward<From, Device>& pass) const
    requires Floating<From> && Floating<To>
  {
    pass.add_input_grad(0, cast<Wide<From>>(pass.template output_grad<To>()));
  }
};

}  // namespace detail

template <Element To, TensorLike X>
Tensor<To, DeviceOf<X>> cast(const X& x) {
  using Op = detail::CastOp<ElementOf<X>, To, DeviceOf<X>>;
  if constexpr (std::same_as<To, ElementOf<X>>) {
    return x.eval();
  } else if constexpr (detail::is_16_bit_parameter<X> && std::same_as<To, float>) {
    Tensor<To, DeviceOf<X>> result = apply_op(Op{}, x);
    detail::Access::state(x)->note_widened(detail::variable_of(result).array);
    return result;
  } else if constexpr (Floating<To>) {
    return apply_op(Op{}, x);
  } else {
    return apply_op(Op{}, x.detach());
  }
}

}  // namespace retape
