// What the loop needs of a device beyond its kernels: its ranks, its settings and its name.
#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "retape/autograd/memory_limit.hpp"
#include "retape/autograd/tape/budget_hooks.hpp"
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
struct PreparedDevice {
  explicit PreparedDevice(const train::Options& options) : world(ranks_of(options)) {
    Platform<Device>::configure(options);
    const MemoryLimit* const current = MemoryLimit::current();
    if (!options.max_memory || (current != nullptr && current->bytes() == *options.max_memory))
      return;
    limit = std::make_unique<MemoryLimit>(*options.max_memory,
                                          MemoryLimitOptions{options.spill_dir}, Device{});
  }

  static dist::World ranks_of(const train::Options& options) {
    check_options(options);
    return options.world ? *options.world : Platform<Device>::join_ranks(options);
  }

  dist::World world;
  std::unique_ptr<MemoryLimit>
      limit;  ///< null if the options have none, or it was in scope already
};

/// The limit that `start` has set. It covers the loading of the model, and lasts until the next
/// call.
inline thread_local std::unique_ptr<MemoryLimit> started_limit;

}  // namespace detail::training

namespace train {

/// Joins the ranks that a launcher has started, applies the options to the device, and seeds this
/// thread's generator. Call it before you build the model; `cli::run` does. A program on the CPU
/// can leave it out, but on several GPUs it is what gives each rank its own.
template <DeviceTag Device = Cpu>
dist::World start(const Options& options) {
  detail::training::started_limit = nullptr;
  detail::training::PreparedDevice<Device> device(options);
  detail::training::started_limit = std::move(device.limit);
  detail::refusal_waits = detail::training::started_limit != nullptr;  // for the first batch
  manual_seed(options.seed);
  return device.world;
}

}  // namespace train
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/train/platform.ipp"
#endif
