// What the loop needs of a device beyond its kernels: its ranks, its settings and its name.
#pragma once

#include <string_view>

#include "retape/core/device.hpp"
#include "retape/core/random.hpp"
#include "retape/train/options.hpp"

namespace retape {

namespace detail::training {

/// train.hpp has the specialisations, since they depend on what the program links.
template <DeviceTag Device>
struct Platform {
  static_assert(!DeviceTag<Device>,
                "retape: training needs train.hpp, and on Cuda a file that nvcc compiles");
};

/// The world of this process alone. It refuses a process that a launcher has started as one of
/// several, which lacks the `transport` that the CMake `target` would bring.
dist::World only_rank(std::string_view transport, std::string_view target);

/// The ranks of a run, with the options applied to this rank's device.
template <DeviceTag Device>
dist::World prepare_device(const train::Options& options) {
  check_options(options);
  const dist::World world = options.world ? *options.world : Platform<Device>::join_ranks(options);
  Platform<Device>::configure(options);
  return world;
}

}  // namespace detail::training

namespace train {

/// Joins the ranks that a launcher has started, applies the options to the device, and seeds this
/// thread's generator. Call it before you build the model; `cli::run` does. A program on the CPU
/// can leave it out, but on several GPUs it is what gives each rank its own.
template <DeviceTag Device = Cpu>
dist::World start(const Options& options) {
  const dist::World world = detail::training::prepare_device<Device>(options);
  manual_seed(options.seed);
  return world;
}

}  // namespace train
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/train/platform.ipp"
#endif
