// A module's state that has no gradient, such as a running mean.
#pragma once

#include <memory>

#include "retape/tensor/buffer_state.hpp"
#include "retape/tensor/updates.hpp"

namespace retape {

/// A model's state that has no gradient, such as a running mean. Whatever has read it, the tape
/// included, keeps the value that it read.
template <Element T, DeviceTag Device = Cpu>
class Buffer : public detail::TensorMethods<Buffer<T, Device>, T, Device>,
               public detail::InPlaceUpdates<Buffer<T, Device>, T, Device> {
 public:
  Buffer() = default;

  template <TensorLike X>
    requires(!std::same_as<X, Buffer> && std::same_as<TensorOf<X>, Tensor<T, Device>>)
  Buffer(const X& initial)
      : state_(std::make_shared<detail::BufferState>(detail::variable_of(initial).array)) {}

  Buffer(Buffer&&) noexcept = default;
  /// Replaces the buffer. A save or a broadcast that has the old one then refuses to go on.
  Buffer& operator=(Buffer&&) & noexcept = default;
  ~Buffer() = default;

  /// Sets the value in place, whatever its shape, so that lists see it.
  template <TensorLike X>
    requires(!std::same_as<X, Buffer> && std::same_as<TensorOf<X>, Tensor<T, Device>>)
  Buffer& operator=(const X& source) & {
    if (!defined()) return *this = Buffer(source);
    if constexpr (detail::Half<T>) {
      // An expression that reads this buffer shares its storage until it is evaluated.
      const bool in_use = state_->accounted_for || state_->master.defined() ||
                          state_->value().storage.use_count() > 1;
      require(
          !in_use || source.shape() != shape(), "Buffer",
          "assigning a 16-bit tensor to a buffer of shape ", shape(),
          " would round small updates away; use add_ or lerp_ for an update, or copy_ to set it");
    }
    const detail::Array array = detail::variable_of(source).array;
    if (array.shape() != shape()) {
      state_->value() =
          detail::Array::allocate(*array.type, array.shape(), detail::MemoryKind::parameter);
      state_->master = {};
    }
    state_->assign(array);
    return *this;
  }

  bool defined() const { return state_.get() != nullptr; }
  const Shape& shape() const { return state().shape(); }

 private:
  friend detail::Access;
  friend detail::InPlaceUpdates<Buffer, T, Device>;

  detail::BufferState& state() const {
    if (!defined()) detail::refuse_undefined("Buffer");
    return *state_.get();
  }

  detail::Variable variable() const {
    if (!defined()) return {};
    state_->require_loaded();
    return {state_->value(), {}, {}};
  }

  detail::StateOwner<detail::BufferState> state_;
};

template <TensorLike X>
Buffer(const X&) -> Buffer<ElementOf<X>, DeviceOf<X>>;

}  // namespace retape
