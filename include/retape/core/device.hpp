#pragma once

#include <concepts>
#include <string_view>

namespace retape {

struct Cpu {
  static constexpr std::string_view name = "cpu";
};

struct Cuda {
  static constexpr std::string_view name = "cuda";
};

template <class Device>
concept DeviceTag = std::is_empty_v<Device> && requires {
  { Device::name } -> std::convertible_to<std::string_view>;
};

namespace detail {

/// A device's kernels, as static functions over plain pointers and sizes. An umbrella header
/// supplies the specialisation: `retape/retape.hpp` that of Cpu.
template <DeviceTag Device>
struct Backend;

}  // namespace detail
}  // namespace retape
