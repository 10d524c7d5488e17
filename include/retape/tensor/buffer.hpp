#pragma once

#include <memory>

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
      : state_(std::make_shared<detail::Array>(detail::variable_of(initial).array.copied(
            detail::array_type<T, Device>, detail::MemoryKind::parameter))) {}

  Buffer(Buffer&&) noexcept = default;
  Buffer& operator=(Buffer&&) & noexcept = default;
  ~Buffer() = default;

  bool defined() const { return state_ != nullptr; }

  const Shape& shape() const {
    require(defined(), "Buffer", "it is undefined: default-constructed or moved from");
    return state_->shape();
  }

 private:
  friend detail::Access;
  friend detail::InPlaceUpdates<Buffer, T, Device>;

  detail::Variable variable() const {
    return defined() ? detail::Variable{*state_, {}, {}} : detail::Variable{};
  }

  const detail::Array& precise() const { return *state_; }

  void assign(const detail::Array& source) {
    state_->make_exclusive(detail::MemoryKind::parameter);
    source.copy_to(*state_);
  }

  std::shared_ptr<detail::Array> state_;  // a DataParallel reaches it too
};

template <TensorLike X>
Buffer(const X&) -> Buffer<ElementOf<X>, DeviceOf<X>>;

}  // namespace retape
