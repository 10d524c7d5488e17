// The Tensor class.
#pragma once

#include <memory>
#include <utility>

#include "retape/tensor/broadcast.hpp"
#include "retape/tensor/methods.hpp"
#include "retape/tensor/transfer.hpp"

namespace retape {

/// A cheap handle to a value that never changes. `detail::TensorMethods` has its views, its
/// gradient and its way back to the host.
template <Element T, DeviceTag Device>
class Tensor : public detail::TensorMethods<Tensor<T, Device>, T, Device> {
 public:
  /// An undefined tensor, which stands for an absent optional input.
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  ~Tensor() = default;

  /// Evaluates an expression, or reads a parameter or a buffer.
  template <TensorLike X>
    requires(!std::same_as<X, Tensor> && std::same_as<TensorOf<X>, Tensor>)
  Tensor(const X& source) : variable_(detail::Access::variable(source)) {}

  // Only names can be rebound: `x.slice(...) = y` would look like a write and do nothing.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;

  bool defined() const { return variable_.array.defined(); }

  const Shape& shape() const {
    if (!defined()) detail::refuse_undefined("Tensor");
    return variable_.shape();
  }

  /// In elements.
  const Strides& strides() const { return variable_.array.layout.strides; }
  bool is_contiguous() const { return variable_.array.layout.is_contiguous(); }

  /// The first element, in the device's memory; null if undefined. Outside an op, the call keeps
  /// weights and gradients from being offloaded, since the pointer must stay valid.
  const T* data() const {
    if (variable_.array.defined()) variable_.array.storage->expose();
    return variable_.array.template data<const T>();
  }

  /// Whether it is on the tape, as a leaf or as a result.
  bool requires_grad() const { return variable_.tracked(); }

  /// Makes this handle a leaf that collects gradients or, with false, detaches it.
  Tensor& requires_grad_(bool requires_grad = true) &
    requires Floating<T>
  {
    if (!requires_grad) {
      *this = this->detach();
    } else if (!variable_.tracked()) {
      variable_.edge.node = detail::make_leaf(detail::array_type<T, Device>, shape());
    }
    return *this;
  }

  Tensor requires_grad_(bool requires_grad = true) &&
    requires Floating<T>
  {
    return std::move(requires_grad_(requires_grad));
  }

 private:
  friend detail::Access;

  explicit Tensor(detail::Variable variable) : variable_(std::move(variable)) {}
  const detail::Variable& variable() const { return variable_; }

  detail::Variable variable_;
};

template <TensorLike X>
Tensor(const X&) -> Tensor<ElementOf<X>, DeviceOf<X>>;

namespace detail {

/// A tensor whose elements `fill` writes, given the contiguous destination.
template <Element T, DeviceTag Device, class Fill>
Tensor<T, Device> make_tensor(const Shape& shape, std::string_view op, const Fill& fill) {
  check_sizes(shape, op);
  Array array = allocate_output(op, array_type<T, Device>, shape);
  fill(array.data<T>());
  return constant<T, Device>(std::move(array));
}

template <Element T, DeviceTag Device>
Strided<const T> strided(const Tensor<T, Device>& x) {
  return Access::variable(x).array.template strided<const T>();
}

}  // namespace detail
}  // namespace retape
