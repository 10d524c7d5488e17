// Values that one thread prepares on the host, for another to upload at almost no cost.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <ranges>
#include <utility>

#include "retape/tensor/tensor.hpp"

namespace retape {

/// The elements of a future tensor, in memory that the device can read by itself. Make it where
/// batches are prepared, and call `upload` in the step. Copies share the elements, which never
/// change, and which no memory budget counts.
template <Element T, DeviceTag Device = Cpu>
class Pinned {
 public:
  Pinned() = default;

  /// A copy of `values` in row-major order, converted to T.
  template <std::ranges::sized_range Values>
    requires Element<std::ranges::range_value_t<Values>>
  Pinned(const Shape& shape, const Values& values) : shape_(shape) {
    detail::check_sizes(shape, "Pinned");
    const std::size_t count = std::ranges::size(values);
    require(std::cmp_equal(count, shape.numel()), "Pinned", "shape ", shape, " needs ",
            shape.numel(), " values, but there are ", count);
    const std::shared_ptr<void> memory = detail::StorageBackend<Device>::pin(count * sizeof(T));
    std::ranges::transform(values, static_cast<T*>(memory.get()), [](auto value) {
      return detail::convert<T, std::ranges::range_value_t<Values>>(value);
    });
    memory_ = memory;
  }

  bool defined() const { return memory_ != nullptr; }
  const Shape& shape() const { return shape_; }

  const T* begin() const { return static_cast<const T*>(memory_.get()); }
  const T* end() const { return begin() + (defined() ? shape_.numel() : 0); }

  /// Queues the copy and returns at once. On a GPU, it runs beside the kernels queued before it.
  Tensor<T, Device> upload() const {
    if (!defined()) detail::refuse_undefined("Pinned");
    return detail::make_tensor<T, Device>(shape_, "Pinned", [&](T* data) {
      detail::StorageBackend<Device>::upload_pinned(
          memory_, data, static_cast<std::size_t>(shape_.numel()) * sizeof(T));
    });
  }

 private:
  Shape shape_;
  std::shared_ptr<const void> memory_;
};

}  // namespace retape
