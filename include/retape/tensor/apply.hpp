#pragma once

#include <array>
#include <concepts>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "retape/tensor/op_context.hpp"

namespace retape {

/// An op: a name, a shape rule and a pure forward. It may also have `backward`, `reads`, `cost`,
/// `workspace_bytes`, `accepts_strides` and `rehearsable`.
template <class Op, class T, class Device = Cpu>
concept OpFor =
    std::move_constructible<Op> && requires(const Op op, InputShapes in, Forward<T, Device> pass) {
      { op.name } -> std::convertible_to<std::string_view>;
      op.shape(in);      // Shape shape(InputShapes) const
      op.forward(pass);  // void forward(const Forward<T, Device>&) const
    };

namespace detail {

template <class Op>
concept AcceptsStrides = Op::accepts_strides;

template <class Op>
concept Rehearsable = Op::rehearsable;

template <class Op, class T, class Device>
concept HasBackward = requires(const Op op, Backward<T, Device> pass) { op.backward(pass); };

/// An optional member that cannot be called would be passed over without a word.
template <class Op, class T, class Device>
constexpr bool check_optional_members() {
  static_assert(
      HasBackward<Op, T, Device> ||
          !(
              requires { &Op::backward; } ||
              requires(Op op, Backward<T, Device> pass) { op.backward(pass); }),
      "retape: an op's backward must be `void backward(const Backward<T, Device>&) const`");
  static_assert(
      !requires { &Op::reads; } || requires(const Op op) { op.reads(Wanted{}); },
      "retape: an op's reads must be `Reads reads(Wanted) const`");
  static_assert(
      !requires { &Op::workspace_bytes; } ||
          requires(const Op op, InputShapes in) { op.workspace_bytes(in); },
      "retape: an op's workspace_bytes must be const, and take InputShapes");
  return true;
}

template <class Op, Element T, DeviceTag Device>
class TypedOperation final : public Operation {
  static_assert(check_optional_members<Op, T, Device>());

 public:
  explicit TypedOperation(Op op) : op_(std::move(op)) {}

  std::string_view name() const override { return op_.name; }
  bool rehearsable() const override { return Rehearsable<Op>; }

  RETAPE_SINGLE_COPY void forward(std::span<const Operand> inputs, std::span<const Array> outputs,
                                  void* workspace) const override {
    if (!Rehearsable<Op> && rehearsing()) return;
    Forward<T, Device> pass(name(), inputs, outputs, workspace);
    op_.forward(pass);
  }

  void backward([[maybe_unused]] BackwardFrame& frame) const override {
    if constexpr (HasBackward<Op, T, Device>) {
      if (!Rehearsable<Op> && rehearsing()) return frame.imitate_backward(AcceptsStrides<Op>);
      Backward<T, Device> pass(name(), frame, AcceptsStrides<Op>);
      op_.backward(pass);
    }
  }

  Reads reads([[maybe_unused]] Wanted wanted) const override {
    if constexpr (requires { op_.reads(wanted); }) return op_.reads(wanted);
    return Reads::everything();
  }

  double cost(std::span<const Operand> inputs) const override {
    if constexpr (requires(InputShapes in) { op_.cost(in); }) {
      return static_cast<double>(op_.cost(InputShapes(name(), inputs)));
    }
    return Operation::cost(inputs);
  }

  std::size_t workspace_bytes([[maybe_unused]] std::span<const Operand> inputs) const override {
    if constexpr (requires(InputShapes in) { op_.workspace_bytes(in); }) {
      return static_cast<std::size_t>(op_.workspace_bytes(InputShapes(name(), inputs)));
    }
    return 0;
  }

 private:
  Op op_;
};

/// A tensor that was moved from still has its type and layout; an absent input must have neither.
template <TensorLike X>
Variable optional_variable_of(const X& x) {
  Variable variable = Access::variable(x);
  return variable.array.defined() ? std::move(variable) : Variable{};
}

template <Element T, DeviceTag Device>
Array allocate_output(const Output<T>& output, std::string_view op) {
  check_sizes(output.shape, op);
  return allocate_output(op, array_type<T, Device>, output.shape);
}

template <DeviceTag Device, Element T>
[[gnu::noinline]] Tensor<T, Device> run_for(const Output<T>& output,
                                            std::unique_ptr<const Operation> operation,
                                            std::vector<Operand> inputs) {
  const Array array = allocate_output<T, Device>(output, operation->name());
  Variable result;
  run(std::move(operation), std::move(inputs), {&array, 1}, {&result, 1});
  return Access::wrap<T, Device>(std::move(result));
}

template <DeviceTag Device, Element... T>
std::tuple<Tensor<T, Device>...> run_for(const std::tuple<Output<T>...>& outputs,
                                         std::unique_ptr<const Operation> operation,
                                         std::vector<Operand> inputs) {
  return [&]<std::size_t... k>(std::index_sequence<k...>) {
    const std::array arrays{allocate_output<T, Device>(std::get<k>(outputs), operation->name())...};
    std::array<Variable, sizeof...(T)> results;
    run(std::move(operation), std::move(inputs), arrays, results);
    return std::tuple{Access::wrap<T, Device>(std::move(results[k]))...};
  }(std::index_sequence_for<T...>{});
}

[[gnu::noinline]] inline void make_contiguous(std::vector<Operand>& inputs) {
  for (Operand& input : inputs) {
    if (!input.array.layout.is_contiguous()) input = copy(input);
  }
}

template <Element T, DeviceTag Device, class Op>
auto apply_to(Op op, std::vector<Operand> inputs) {
  const auto outputs = op.shape(InputShapes(op.name, inputs));
  require(HasBackward<Op, T, Device> || !will_record(inputs), op.name,
          "the op has no backward, but an input needs a gradient; detach it or use NoGrad");
  if constexpr (!AcceptsStrides<Op>) make_contiguous(inputs);
  std::unique_ptr<const Operation> operation(new TypedOperation<Op, T, Device>(std::move(op)));
  if constexpr (std::same_as<decltype(outputs), const Shape>) {
    return run_for<Device>(Output<T>{outputs}, std::move(operation), std::move(inputs));
  } else {
    return run_for<Device>(outputs, std::move(operation), std::move(inputs));
  }
}

}  // namespace detail

/// Runs an op and records it. Returns a Tensor, or a tuple of them if the shape rule returns one.
template <TensorLike First, TensorLike... Rest, OpFor<ElementOf<First>, DeviceOf<First>> Op>
auto apply_op(Op op, const First& first, const Rest&... rest) {
  detail::check_same_device<First, Rest...>();
  std::vector<detail::Operand> inputs;
  inputs.reserve(1 + sizeof...(Rest));
  inputs.emplace_back(detail::variable_of(first));
  (inputs.emplace_back(detail::optional_variable_of(rest)), ...);
  return detail::apply_to<ElementOf<First>, DeviceOf<First>>(std::move(op), std::move(inputs));
}

/// The same for an op that takes any number of inputs.
template <Element T, DeviceTag Device, OpFor<T, Device> Op>
auto apply_op(Op op, const std::vector<Tensor<T, Device>>& tensors) {
  require(!tensors.empty(), op.name, "it needs at least one tensor");
  std::vector<detail::Operand> inputs;
  inputs.reserve(tensors.size());
  for (const Tensor<T, Device>& tensor : tensors) inputs.emplace_back(detail::variable_of(tensor));
  return detail::apply_to<T, Device>(std::move(op), std::move(inputs));
}

}  // namespace retape
