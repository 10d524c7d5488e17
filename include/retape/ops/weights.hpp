// How linear layers and embeddings take a weight. A float parameter that was loaded from 16 bits
// reaches them in that narrow form, unless it needs a gradient.
#pragma once

#include "retape/core/kernel_arguments.hpp"
#include "retape/tensor/apply.hpp"
#include "retape/tensor/parameter.hpp"

namespace retape::detail {

/// The result may hold 16-bit elements whatever its type says. So it must go straight to an op that
/// reads it with `weight_of`.
template <TensorLike W>
TensorOf<W> as_weight(const W& weight) {
  if constexpr (std::same_as<W, Parameter<float, DeviceOf<W>>>) {
    return Access::wrap<float, DeviceOf<W>>(read_weight(Access::state(weight)));
  } else {
    return weight;
  }
}

template <Element T, DeviceTag Device>
const Array& input_array(const Forward<T, Device>& pass, int input) {
  return Access::inputs(pass)[input].array;
}

template <Element T, DeviceTag Device>
const Array& input_array(const Backward<T, Device>& pass, int input) {
  return Access::frame(pass).inputs[input].array;
}

template <Element T, DeviceTag Device, template <class, class> class Pass>
LinearWeight<T> weight_of(const Pass<T, Device>& pass, int input) {
  const Array& array = input_array(pass, input);
  if (!std::same_as<T, float> || array.type->wide == nullptr) return {pass.input_data(input)};
  return {array.address(),
          array.type->element == element_name<bf16>() ? Narrow::bf16 : Narrow::fp16};
}

/// A backend's `select_rows` from an input that may be narrow.
template <Element T, DeviceTag Device>
void select_weight_rows(const Forward<T, Device>& pass, int input, AxisSplit split, Index count,
                        const Index* indices, T* out) {
  if constexpr (std::same_as<T, float>) {
    if (const Array& weight = input_array(pass, input); weight.type->wide != nullptr) {
      // Selecting only moves bits, so one kernel serves both 16-bit types.
      const Array rows = Array::allocate(*weight.type, {split.outer, count, split.inner});
      Backend<Device>::select_rows(split, count, weight.data<const bf16>(), indices,
                                   rows.data<bf16>());
      const Strided<float> target{out, rows.layout};
      return weight_of(pass, input).narrow == Narrow::bf16
                 ? Backend<Device>::copy(rows.strided<const bf16>(), target)
                 : Backend<Device>::copy(rows.strided<const fp16>(), target);
    }
  }
  Backend<Device>::select_rows(split, count, pass.input_data(input), indices, out);
}

}  // namespace retape::detail
