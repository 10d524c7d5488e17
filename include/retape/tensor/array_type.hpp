// Builds the ArrayType table of each element type and device from the backend's kernels.
#pragma once

#include "retape/core/array.hpp"
#include "retape/core/device.hpp"
#include "retape/core/dtype.hpp"

namespace retape::detail {

template <Element T, DeviceTag Device>
struct ArrayKernels {
  static CachingAllocator& allocator() { return StorageBackend<Device>::allocator(); }

  static void zero(const Array& array) { StorageBackend<Device>::fill(array.strided<T>(), T{}); }

  static void copy(const Array& from, const Array& to) {
    with_types(from, to,
               [](auto source, auto target) { StorageBackend<Device>::copy(source, target); });
  }

  static void add(const Array& from, const Array& to) {
    if constexpr (Floating<T>) {
      with_types(from, to,
                 [](auto source, auto target) { StorageBackend<Device>::add(source, target); });
    }
  }

  static bool has_nan(const Array& array) {
    if constexpr (Floating<T>) {
      return StorageBackend<Device>::has_nan(array.data<const T>(), array.shape().numel());
    }
    return false;
  }

  static Download digests(std::span<const ByteSpan> spans) {
    return StorageBackend<Device>::digests(spans);
  }

  static void upload(const void* host, void* device, std::size_t bytes) {
    StorageBackend<Device>::upload(host, device, bytes);
  }

  static void download(const void* device, void* host, std::size_t bytes) {
    StorageBackend<Device>::download(device, host, bytes);
  }

 private:
  template <class Kernel>
  static void with_types(const Array& from, const Array& to, const Kernel& kernel) {
    if constexpr (Half<T>) {
      if (from.type->element_bytes != sizeof(T)) {
        return kernel(from.strided<const Wide<T>>(), to.strided<T>());
      }
      if (to.type->element_bytes != sizeof(T)) {
        return kernel(from.strided<const T>(), to.strided<Wide<T>>());
      }
    }
    kernel(from.strided<const T>(), to.strided<T>());
  }
};

template <Element T, DeviceTag Device>
constexpr const ArrayType* wide_array_type();

template <Element T, DeviceTag Device>
inline constexpr ArrayType array_type{.element = element_name<T>(),
                                      .device = Device::name,
                                      .element_bytes = sizeof(T),
                                      .floating = Floating<T>,
                                      .wide = wide_array_type<T, Device>(),
                                      .allocator = &ArrayKernels<T, Device>::allocator,
                                      .zero = &ArrayKernels<T, Device>::zero,
                                      .copy = &ArrayKernels<T, Device>::copy,
                                      .add = &ArrayKernels<T, Device>::add,
                                      .has_nan = &ArrayKernels<T, Device>::has_nan,
                                      .digests = &ArrayKernels<T, Device>::digests,
                                      .upload = &ArrayKernels<T, Device>::upload,
                                      .download = &ArrayKernels<T, Device>::download};

template <Element T, DeviceTag Device>
constexpr const ArrayType* wide_array_type() {
  if constexpr (Half<T>) {
    return &array_type<float, Device>;
  } else {
    return nullptr;
  }
}

}  // namespace retape::detail
