// `apply_op`, which runs an op that is written as a struct and records it on the tape.
#pragma once

#include <array>
#include <concepts>
#include <memory>
#include <tuple>
#include <utility>
#include <vector>

#include "retape/tensor/differentiable_backward.hpp"
#include "retape/tensor/op_context.hpp"

namespace retape {

/// An op: a name, a shape rule and a pure forward. It may also have `backward`,
/// `differentiable_backward`, `reads`, `cost`, `workspace_bytes`, `accepts_strides` and
/// `rehearsable`.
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

template <class Op, class T, class Device>
concept HasDifferentiableBackward = requires(const Op op, DifferentiableBackward<T, Device> pass) {
  op.differentiable_backward(pass);
};

/// The argument of a fused op's `unfused`, which no member of a user's op takes.
struct CoreOf {};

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
      HasDifferentiableBackward<Op, T, Device> || !requires { &Op::differentiable_backward; },
      "retape: an op's differentiable_backward must be const, and take a "
      "`const DifferentiableBackward<T, Device>&`");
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
    } else if constexpr (HasDifferentiableBackward<Op, T, Device>) {
      if (!Rehearsable<Op> && rehearsing()) return frame.imitate_backward(true);
      backward_by_ops(*this, frame);
    }
  }

  bool differentiate([[maybe_unused]] TensorFrame& frame) const override {
    if constexpr (HasDifferentiableBackward<Op, T, Device>) {
      DifferentiableBackward<T, Device> pass(frame);
      op_.differentiable_backward(pass);
      frame.require_all_served();
    }
    return HasDifferentiableBackward<Op, T, Device>;
  }

  OpIdentity identity() const override { return {&typeid(Op), &op_}; }

  std::unique_ptr<const Operation> unfused() const override {
    if constexpr (requires { op_.unfused(CoreOf{}); }) {
      using Core = TypedOperation<decltype(op_.unfused(CoreOf{})), T, Device>;
      return std::unique_ptr<const Operation>(new Core(op_.unfused(CoreOf{})));
    }
    return nullptr;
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

void add_input(std::vector<Operand>& inputs, Variable input);

/// Refuses a tracked input if the op has no backward, and makes the inputs contiguous if it must.
void prepare_inputs(std::string_view op, std::vector<Operand>& inputs, bool has_backward,
                    bool accepts_strides);

/// What a shape rule says of one output.
struct OutputRequest {
  const ArrayType* type;
  const Shape* shape;
};

/// Allocates the outputs, then runs and records the op.
void run_op(std::unique_ptr<const Operation> operation, std::vector<Operand>& inputs,
            std::span<const OutputRequest> outputs, std::span<Variable> results);

template <DeviceTag Device, Element T>
[[gnu::noinline]] Tensor<T, Device> run_for(const Output<T>& output,
                                            std::unique_ptr<const Operation> operation,
                                            std::vector<Operand>& inputs) {
  const OutputRequest request{&array_type<T, Device>, &output.shape};
  Variable result;
  run_op(std::move(operation), inputs, {&request, 1}, {&result, 1});
  return Access::wrap<T, Device>(std::move(result));
}

template <DeviceTag Device, Element... T>
std::tuple<Tensor<T, Device>...> run_for(const std::tuple<Output<T>...>& outputs,
                                         std::unique_ptr<const Operation> operation,
                                         std::vector<Operand>& inputs) {
  return [&]<std::size_t... k>(std::index_sequence<k...>) {
    const std::array requests{
        OutputRequest{&array_type<T, Device>, &std::get<k>(outputs).shape}...};
    std::array<Variable, sizeof...(T)> results;
    run_op(std::move(operation), inputs, requests, results);
    return std::tuple{Access::wrap<T, Device>(std::move(results[k]))...};
  }(std::index_sequence_for<T...>{});
}

/// The tensors that an op returns, given what its shape rule returns.
template <class Outputs, Element T, DeviceTag Device>
struct ResultFor {
  static_assert(std::same_as<Outputs, Shape>,
                "retape: a shape rule returns a Shape, an Output<U>, or a tuple of Outputs");
  using Type = Tensor<T, Device>;
};

template <Element U, Element T, DeviceTag Device>
struct ResultFor<Output<U>, T, Device> {
  using Type = Tensor<U, Device>;
};

template <Element... U, Element T, DeviceTag Device>
struct ResultFor<std::tuple<Output<U>...>, T, Device> {
  using Type = std::tuple<Tensor<U, Device>...>;
};

template <class Op>
using OutputsOf =
    std::remove_cvref_t<decltype(std::declval<Op&>().shape(std::declval<InputShapes>()))>;

/// All of an op's code is compiled from here, so retape::compiled can hold a whole op as one
/// instance of this function. That is why its result is not `auto`.
template <Element T, DeviceTag Device, class Op>
typename ResultFor<OutputsOf<Op>, T, Device>::Type apply_to(Op op, std::vector<Operand>& inputs) {
  const auto outputs = op.shape(InputShapes(op.name, inputs));
  prepare_inputs(op.name, inputs,
                 HasBackward<Op, T, Device> || HasDifferentiableBackward<Op, T, Device>,
                 AcceptsStrides<Op>);
  std::unique_ptr<const Operation> operation(new TypedOperation<Op, T, Device>(std::move(op)));
  if constexpr (std::same_as<OutputsOf<Op>, Shape>) {
    return run_for<Device>(Output<T>{outputs}, std::move(operation), inputs);
  } else {
    return run_for<Device>(outputs, std::move(operation), inputs);
  }
}

/// The shape of an optional tensor, for the checks that do not depend on its type.
template <Element T, DeviceTag Device>
const Shape* shape_or_null(const Tensor<T, Device>& x) {
  return x.defined() ? &x.shape() : nullptr;
}

/// An empty list with room for `count` inputs.
std::vector<Operand> room_for_inputs(std::size_t count);

}  // namespace detail

/// Runs an op and records it. Returns a Tensor, or a tuple of them if the shape rule returns one.
template <TensorLike First, TensorLike... Rest, OpFor<ElementOf<First>, DeviceOf<First>> Op>
auto apply_op(Op op, const First& first, const Rest&... rest) {
  detail::check_same_device<First, Rest...>();
  std::vector<detail::Operand> inputs = detail::room_for_inputs(1 + sizeof...(Rest));
  detail::add_input(inputs, detail::variable_of(first));
  (detail::add_input(inputs, detail::optional_variable_of(rest)), ...);
  return detail::apply_to<ElementOf<First>, DeviceOf<First>>(std::move(op), inputs);
}

/// Runs and records an op that takes any number of inputs.
template <Element T, DeviceTag Device, OpFor<T, Device> Op>
auto apply_op(Op op, const std::vector<Tensor<T, Device>>& tensors) {
  require(!tensors.empty(), op.name, "it needs at least one tensor");
  std::vector<detail::Operand> inputs = detail::room_for_inputs(tensors.size());
  for (const Tensor<T, Device>& tensor : tensors) {
    detail::add_input(inputs, detail::variable_of(tensor));
  }
  return detail::apply_to<T, Device>(std::move(op), inputs);
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/tensor/apply.ipp"
#endif
