// The member functions that tensors, expressions, parameters and buffers share.
#pragma once

#include <array>
#include <concepts>
#include <functional>
#include <limits>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "retape/autograd/backward/backward.hpp"
#include "retape/autograd/tape/gradient_access.hpp"
#include "retape/tensor/array_type.hpp"
#include "retape/tensor/concepts.hpp"
#include "retape/tensor/views.hpp"

namespace retape::detail {

/// The library's way in to the untyped handle of anything tensor-like.
struct Access {
  template <TensorLike X>
  static decltype(auto) variable(const X& x) {
    return x.variable();
  }

  template <Element T, DeviceTag Device>
  static Tensor<T, Device> wrap(Variable variable) {
    return Tensor<T, Device>(std::move(variable));
  }

  template <class Owner>
  static auto& state(Owner& owner) {
    return owner.state_;
  }

  template <class Pass>
  static auto inputs(const Pass& pass) {
    return pass.inputs_;
  }

  template <class Handle>
  static auto& depth(Handle& handle) {
    return handle.depth_;
  }

  template <class List>
  static auto& buffers(List& list) {
    return list.buffers_;
  }

  template <class List>
  static auto& other_fields(List& list) {
    return list.other_fields_;
  }

  /// A list's parameters, and the further names of the tied ones.
  template <class List>
  static auto groups(const List& list) {
    return std::array{&list.parameters_, &list.aliases_};
  }

  template <class Handle>
  static auto& field(Handle& handle) {
    return handle.field_;
  }

  template <class Handle>
  static bool& is_linear_weight(Handle& handle) {
    return handle.is_linear_weight_;
  }

  template <class Pass>
  static BackwardFrame& frame(const Pass& pass) {
    return *pass.frame_;
  }

  static RemovableHandle add_hook(std::shared_ptr<GradientHooks>& hooks, GradientHook hook) {
    return {hooks, std::move(hook)};
  }
};

/// Reaches what a run must save in order to resume.
struct Resumption;

/// The handle of `x`, which must be defined.
template <TensorLike X>
Variable variable_of(const X& x) {
  Variable variable = Access::variable(x);
  if (!variable.array.defined()) refuse_undefined("Tensor");
  return variable;
}

/// An untracked tensor over an array.
template <Element T, DeviceTag Device>
Tensor<T, Device> constant(Array array) {
  return Access::wrap<T, Device>(Variable(std::move(array)));
}

template <Floating T, DeviceTag Device>
Array scalar_seed(const Shape& shape, std::string_view op, double value = 1) {
  require(shape.numel() == 1, op, "a tensor of shape ", shape,
          " needs a seed; only one with a single element can do without");
  Array seed = allocate_output(op, array_type<T, Device>, shape);
  StorageBackend<Device>::fill(seed.strided<T>(), convert<T>(value));
  return seed;
}

/// A function that takes a gradient, and returns nothing or a tensor of the same type.
template <class Hook, class Gradient>
concept HookFor = std::copy_constructible<Hook> && std::invocable<Hook&, const Gradient&> &&
                  (std::is_void_v<std::invoke_result_t<Hook&, const Gradient&>> ||
                   std::same_as<TensorOf<std::invoke_result_t<Hook&, const Gradient&>>, Gradient>);

/// Gives a user's hook the engine's untyped form, and hides a DataParallel's weight from it.
template <Floating T, DeviceTag Device, class Hook>
GradientHook untyped_hook(Hook hook) {
  return [hook = std::move(hook)](const Variable& weighted, double weight) mutable -> Variable {
    using Gradient = Tensor<T, Device>;
    Gradient gradient = Access::wrap<T, Device>(weighted);
    if (weight != 1) gradient = gradient / weight;
    if constexpr (std::is_void_v<std::invoke_result_t<Hook&, const Gradient&>>) {
      std::invoke(hook, std::as_const(gradient));
      return {};
    } else {
      Gradient result = std::invoke(hook, std::as_const(gradient));
      if (weight != 1 && result.defined()) result = result * weight;
      return Access::variable(result);
    }
  };
}

template <Floating T, DeviceTag Device>
Variable expand(const Variable& x, const Shape& shape);

template <Element T, DeviceTag From, DeviceTag To>
Variable transfer(const Variable& x);

/// What tensors, expressions, parameters and buffers all offer. `Self` supplies `shape()` and a
/// private `variable()`.
template <class Self, Element T, DeviceTag Device>
class TensorMethods : public TensorLikeBase {
  using Result = Tensor<T, Device>;

 public:
  using value_type = T;
  using device_type = Device;

  /// The number of axes.
  int dim() const { return sizes().rank(); }
  Index size(Index dim) const { return sizes()[sizes().axis(dim, "size")]; }
  Index numel() const { return sizes().numel(); }

  /// The value as a Tensor, on the tape if this is.
  Result eval() const { return wrap(handle()); }

  /// The same value, cut off from the tape.
  Result detach() const { return constant<T, Device>(handle().array); }

  /// The elements in row-major order, on the host.
  std::vector<T> to_vector() const {
    require(!rehearsing(), "to_vector", "an op that reads elements cannot be `rehearsable`");
    const Array array = handle().array.contiguous();
    const auto count = static_cast<std::size_t>(numel());
    // The vector of bool has no data(), so the elements pass through a buffer.
    const auto host = std::make_unique_for_overwrite<T[]>(count);  // NOLINT(*-avoid-c-arrays)
    StorageBackend<Device>::download(array.data<const T>(), host.get(), count * sizeof(T));
    return std::vector<T>(host.get(), host.get() + count);
  }

  /// The only element, on the host.
  T item() const {
    require(numel() == 1, "item", "a tensor of shape ", sizes(), " is not a single element");
    return to_vector().front();
  }

  /// The value on another device. Gradients flow back.
  template <DeviceTag To>
  Tensor<T, To> to() const {
    if constexpr (std::same_as<To, Device>) {
      return eval();
    } else {
      return Access::wrap<T, To>(transfer<T, Device, To>(detail::contiguous(handle())));
    }
  }

  /// The value in row-major order. It is copied only if it is not so already.
  Result contiguous() const { return wrap(detail::contiguous(handle())); }

  /// A view where strides allow it, else a copy. One size may be -1.
  Result reshape(const Shape& shape) const { return wrap(detail::reshape(handle(), shape)); }

  /// Merges the axes from `start_dim` to `end_dim` inclusive.
  Result flatten(Index start_dim = 0, Index end_dim = -1) const {
    if (dim() == 0) return reshape({1});
    const int first = sizes().axis(start_dim, "flatten");
    const int last = sizes().axis(end_dim, "flatten");
    require(first <= last, "flatten", "start_dim ", start_dim, " comes after end_dim ", end_dim,
            " in shape ", sizes());
    Shape shape = sizes().with(first, sizes().slice(first, last + 1).numel());
    for (int axis = last; axis > first; --axis) shape.erase(axis);
    return reshape(shape);
  }

  /// Removes axis `dim` if its size is 1.
  Result squeeze(Index dim) const {
    Shape shape = sizes();
    const int axis = shape.axis(dim, "squeeze");
    if (shape[axis] == 1) shape.erase(axis);
    return reshape(shape);
  }

  /// Adds an axis of size 1, which is axis `dim` of the result.
  Result unsqueeze(Index dim) const {
    Shape shape = sizes();
    const int places = shape.rank() + 1;
    require(dim >= -places && dim < places, "unsqueeze", "dim ", dim, " is out of range for shape ",
            shape, "; it must lie in [", -places, ", ", places, ")");
    shape.insert(static_cast<int>(dim < 0 ? dim + places : dim), 1);
    return reshape(shape);
  }

  /// A view whose axis k is axis `dims[k]` of this.
  Result permute(const Dims& dims) const { return wrap(detail::permute(handle(), dims)); }

  Result transpose(Index dim0, Index dim1) const {
    return wrap(detail::transpose(handle(), dim0, dim1));
  }

  /// Python's `[start:end:step]` along one axis.
  Result slice(Index dim, Index start = 0, Index end = std::numeric_limits<Index>::max(),
               Index step = 1) const {
    return wrap(detail::slice(handle(), Window::slice(sizes(), dim, start, end, step, "slice")));
  }

  /// Like `slice`, but the range must lie inside the axis.
  Result narrow(Index dim, Index start, Index length) const {
    const int axis = sizes().axis(dim, "narrow");
    const Index first = start < 0 ? start + sizes()[axis] : start;
    require(first >= 0 && length >= 0 && length <= sizes()[axis] - first, "narrow", "start ", start,
            " and length ", length, " must lie inside dim ", dim, " of shape ", sizes());
    return wrap(detail::slice(handle(), {axis, first, length}));
  }

  /// One position of an axis, without that axis.
  Result select(Index dim, Index index) const {
    const Index count = sizes()[sizes().axis(dim, "select")];
    require(index >= -count && index < count, "select", "index ", index,
            " is out of range for dim ", dim, " of shape ", sizes(), "; it must lie in [", -count,
            ", ", count, ")");
    return narrow(dim, index, 1).squeeze(dim);
  }

  Result operator[](Index index) const { return select(0, index); }

  /// Broadcasts without copying. A size of -1 keeps that axis as it is.
  Result expand(const Shape& shape) const {
    Shape target = shape;
    for (int dim = -std::min(shape.rank(), this->dim()); dim < 0; ++dim) {
      if (target[dim] == -1) target[dim] = sizes()[dim];
    }
    check_sizes(target, "expand");
    require(try_broadcast(sizes(), target) == target, "expand", "cannot expand ", sizes(), " to ",
            shape, "; aligned from the right, only sizes of 1 can grow");
    if constexpr (Floating<T>) {
      return wrap(detail::expand<T, Device>(handle(), target));
    } else {
      const Array array = handle().array;
      return constant<T, Device>(array.viewed(array.layout.expanded(target)));
    }
  }

  /// Adds this single element's gradient to every trainable leaf behind it.
  void backward(const BackwardOptions& options = {}) const
    requires Floating<T>
  {
    detail::backward(handle(), Variable(scalar_seed<T, Device>(sizes(), "backward")), options);
  }

  /// Does the same for any shape, starting from `seed` as this tensor's gradient.
  template <FloatingTensor Seed>
  void backward(const Seed& seed, const BackwardOptions& options = {}) const {
    check_same_type<Result, Seed>();
    detail::backward(handle(), variable_of(seed), options);
  }

  /// Makes `backward()` leave a gradient on this intermediate result too.
  void retain_grad() const
    requires Floating<T>
  {
    retain_gradient(handle());
  }

  /// Returns false for "no gradient", which is not the same as a gradient of zeros.
  bool has_grad() const {
    const GradientSum* gradient = gradient_sum();
    return gradient != nullptr && gradient->defined();
  }

  /// The gradient so far. Later backward passes and updates do not change the tensor that is
  /// returned. After a backward pass with `create_graph`, it is on the tape.
  Tensor<Wide<T>, Device> grad() const {
    require(has_grad(), "grad", "the tensor of shape ", sizes(),
            " has no gradient; check has_grad(), or call retain_grad() on an intermediate result");
    return Access::wrap<Wide<T>, Device>(gradient_tensor(*gradient_sum()));
  }

  /// Replaces the gradient of a parameter or a leaf by a copy of `gradient`. A 16-bit tensor's
  /// gradient is fp32, and either type will do.
  template <FloatingTensor X>
  void set_grad(const X& gradient) const
    requires Floating<T>
  {
    check_same_type<Tensor<Wide<T>, Device>, Tensor<Wide<ElementOf<X>>, DeviceOf<X>>>();
    set_gradient(handle(), variable_of(gradient).array);
  }

  /// Has every backward pass that computes this tensor's gradient call `hook(gradient)`, once. If
  /// the hook returns a defined tensor, that replaces the gradient.
  template <HookFor<Tensor<Wide<T>, Device>> Hook>
  RemovableHandle register_hook(Hook hook) const
    requires Floating<T>
  {
    return Access::add_hook(hooks_of(handle()), untyped_hook<Wide<T>, Device>(std::move(hook)));
  }

  /// Goes back to "no gradient".
  void zero_grad() const {
    refuse_inside_hook("zero_grad");
    if (GradientSum* gradient = gradient_sum()) gradient->take();
  }

 private:
  friend Self;
  TensorMethods() = default;

  const Self& self() const { return static_cast<const Self&>(*this); }
  const Shape& sizes() const { return self().shape(); }
  Variable handle() const { return variable_of(self()); }
  static Result wrap(Variable variable) { return Access::wrap<T, Device>(std::move(variable)); }

  GradientSum* gradient_sum() const { return gradient_of(Access::variable(self()).edge); }
};

}  // namespace retape::detail
