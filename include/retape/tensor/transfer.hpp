// Copies between the host and another device.
#pragma once

#include "retape/tensor/methods.hpp"

namespace retape::detail {

template <DeviceTag From, DeviceTag To, Element T>
void copy_across(const Array& from, const Array& to) {
  static_assert(std::same_as<From, Cpu> || std::same_as<To, Cpu>, "retape: go through the Cpu");
  const std::size_t bytes = static_cast<std::size_t>(from.shape().numel()) * sizeof(T);
  if constexpr (std::same_as<From, Cpu>) {
    StorageBackend<To>::upload(from.data<const T>(), to.data<T>(), bytes);
  } else {
    StorageBackend<From>::download(from.data<const T>(), to.data<T>(), bytes);
  }
}

template <Element T, DeviceTag From, DeviceTag To>
class TransferOperation final : public Operation {
 public:
  std::string_view name() const override { return "to"; }
  void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
               void* /*workspace*/) const override {
    copy_across<From, To, T>(inputs[0].array, outputs[0]);
  }
  void backward(BackwardFrame& frame) const override {
    Array gradient = Array::allocate(array_type<T, From>, frame.inputs[0].array.shape());
    copy_across<To, From, T>(frame.output_gradient(0).contiguous(), gradient);
    frame.give(0, std::move(gradient));
  }
};

template <Element T, DeviceTag From, DeviceTag To>
Variable transfer(const Variable& x) {
  const Array output = allocate_output("to", array_type<T, To>, x.shape());
  Variable result;
  run(std::make_unique<TransferOperation<T, From, To>>(), {x}, {&output, 1}, {&result, 1});
  return result;
}

}  // namespace retape::detail
