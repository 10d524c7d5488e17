// The Parameter class.
#pragma once

#include <memory>

#include "retape/tensor/parameter_state.hpp"
#include "retape/tensor/updates.hpp"

namespace retape {

/// A model's weight: a leaf that optimizers update in place. It reads as a Tensor anywhere.
template <Floating T, DeviceTag Device = Cpu>
class Parameter : public detail::TensorMethods<Parameter<T, Device>, T, Device>,
                  public detail::InPlaceUpdates<Parameter<T, Device>, T, Device> {
 public:
  /// An absent parameter, such as a bias that is turned off.
  Parameter() = default;

  /// A trainable copy of `initial`. From a parameter, write `Parameter(other.detach())` or `tie`.
  template <TensorLike X>
    requires(!std::same_as<X, Parameter> && std::same_as<TensorOf<X>, Tensor<T, Device>>)
  Parameter(const X& initial)
      : state_(std::make_shared<detail::ParameterState>(
            detail::variable_of(initial).array, detail::gradient_kernels<Wide<T>, Device>)) {}

  /// A trainable parameter of zeros. They are written only if it is read before it is set, so this
  /// is the cheap way to make a parameter that `nn::init` or a file is going to fill.
  static Parameter zeros(const Shape& shape) {
    detail::check_sizes(shape, "zeros");
    Parameter parameter;
    parameter.state_ = std::make_shared<detail::ParameterState>(
        detail::array_type<T, Device>, shape, detail::gradient_kernels<Wide<T>, Device>);
    return parameter;
  }

  Parameter(const Parameter&) = delete;  // copy a module with nn::clone, or share with tie
  Parameter(Parameter&&) noexcept = default;
  /// Replaces the parameter. An optimizer or a save that has the old one then refuses to go on.
  /// A handle refuses a new parameter, which would look like an update and reach no module.
  // NOLINTNEXTLINE(*-noexcept-move-*)
  Parameter& operator=(Parameter&& other) & noexcept(false) {
    if (state_.is_handle() && other.defined() && other.state_->owners == 1 &&
        !other.state_->accounted_for) {
      detail::fail("Parameter", "assigning a new Parameter to a handle would leave ",
                   state_->description(),
                   " as it is; assign the tensor itself, or replace the module's own member");
    }
    state_ = std::move(other.state_);
    return *this;
  }
  ~Parameter() = default;

  /// Sets the value in place, so that ties, lists and optimizers see it. An undefined parameter, or
  /// one of another shape, is replaced by a new one.
  template <TensorLike X>
    requires(!std::same_as<X, Parameter> && std::same_as<TensorOf<X>, Tensor<T, Device>>)
  Parameter& operator=(const X& source) {
    const detail::Array array = detail::precise_array(source);
    if (defined() && shape() == array.shape()) {
      state().assign_by_operator(array);
      return *this;
    }
    if (defined() && state_->owners > 1) {
      detail::fail("Parameter", "cannot assign shape ", array.shape(), " to ",
                   state_->description(),
                   ", which has another shape and is shared by a tie or a handle; to replace a "
                   "module's parameter, assign rt::Parameter(value) to that member");
    }
    return *this = Parameter(source);
  }

  bool defined() const { return state_.get() != nullptr; }
  const Shape& shape() const { return state().shape; }
  bool requires_grad() const { return state().trainable; }

  /// Freezing frees the gradient, and the fp32 master of a parameter that has not been trained.
  Parameter& requires_grad_(bool requires_grad = true) {
    state().set_trainable(requires_grad);
    return *this;
  }

  /// From now on both are one parameter, with `other`'s value, one gradient and one update.
  void tie(const Parameter& other) & {
    require(other.defined(), "tie", "the other parameter is undefined");
    if (defined()) {
      require(shape() == other.shape(), "tie", "shapes ", shape(), " and ", other.shape(),
              " must be equal");
    }
    state_ = other.state_;
  }

 private:
  friend detail::Access;
  friend detail::InPlaceUpdates<Parameter, T, Device>;

  detail::ParameterState& state() const {
    if (!defined()) detail::refuse_undefined("Parameter");
    return *state_.get();
  }

  detail::Variable variable() const { return detail::read_parameter(state_.get()); }

  detail::OwnedState state_;
};

namespace detail {
template <Floating T, DeviceTag Device>
inline constexpr bool is_16_bit_parameter<Parameter<T, Device>> = Half<T>;
}  // namespace detail

template <FloatingTensor X>
Parameter(const X&) -> Parameter<ElementOf<X>, DeviceOf<X>>;

}  // namespace retape
