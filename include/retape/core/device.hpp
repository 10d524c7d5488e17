// The tags of the devices, and the templates through which ops find a device's backend.
#pragma once

#include <concepts>
#include <string_view>

namespace retape {

/// The host. A tensor's device is part of its type.
struct Cpu {
  static constexpr std::string_view name = "cpu";
};

/// The process's one GPU. Its ops come with cuda.hpp.
struct Cuda {
  static constexpr std::string_view name = "cuda";
};

/// `Cpu` or `Cuda`.
template <class Device>
concept DeviceTag = std::is_empty_v<Device> && requires {
  { Device::name } -> std::convertible_to<std::string_view>;
};

namespace detail {

/// A device's kernels, as static functions over plain pointers and sizes. An umbrella header
/// supplies the specialisation, and backend_contract.hpp lists its functions.
template <DeviceTag Device>
struct Backend {
  static_assert(!DeviceTag<Device>,
                "retape: ops on Cpu need cpu.hpp or retape.hpp, and on Cuda cuda.hpp in a .cu");
};

/// Whether this file includes the device's backend, which then specialises this variable.
template <DeviceTag Device>
inline constexpr bool backend_included = false;

/// The part of a backend that holds and moves elements. The CPU's needs no Eigen, so that a .cu
/// file can have tensors on the host.
template <DeviceTag Device>
struct StorageBackend : Backend<Device> {};

}  // namespace detail
}  // namespace retape
