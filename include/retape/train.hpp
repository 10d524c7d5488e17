// The training loop as a library: `retape::train::fit`. Link the CMake target retape::train, and
// include a backend too: cpu.hpp or retape.hpp, or cuda.hpp in a file that nvcc compiles.
//
// With retape::mpi (or retape::nccl on GPUs) linked as well, a program that a launcher starts
// trains on all of its ranks. Those targets define the macros that this file tests.
#pragma once

#include <string>

#include "retape/cpu/threads.hpp"
#include "retape/dist/launch.hpp"
#include "retape/dist/local.hpp"
#include "retape/train/checksum.hpp"
#include "retape/train/fit.hpp"
#include "retape/train/predict.hpp"

#ifdef RETAPE_USE_MPI
#include "retape/mpi.hpp"
#endif

#if defined(__CUDACC__) || defined(RETAPE_USE_NCCL)
#include "retape/cuda/attention_paths.hpp"
#include "retape/cuda/fallbacks.hpp"
#include "retape/cuda/runtime.hpp"
#endif
#ifdef RETAPE_USE_NCCL
#include "retape/nccl.hpp"
#endif

namespace retape::detail::training {

template <>
struct Platform<Cpu> {
  static dist::World join_ranks([[maybe_unused]] const train::Options& options) {
#ifdef RETAPE_USE_MPI
    if (dist::launched()) return dist::mpi_world({.timeout = dist::Seconds(options.timeout)});
#endif
    return only_rank("MPI", "retape::mpi");
  }

  static void configure(const train::Options& options) {
    require(!options.tf32, option_name(options, "--tf32"), "only a GPU takes it");
    if (options.threads) set_num_threads(*options.threads);
  }

  static std::string describe(int ranks) {
    return join("cpu, ranks: ", ranks, ", threads: ", get_num_threads());
  }

  static std::string take_routes() { return ""; }
};

#if defined(__CUDACC__) || defined(RETAPE_USE_NCCL)
template <>
struct Platform<Cuda> {
  static dist::World join_ranks([[maybe_unused]] const train::Options& options) {
#ifdef RETAPE_USE_NCCL
    if (dist::launched()) return dist::nccl_world({.timeout = dist::Seconds(options.timeout)});
#endif
    return only_rank("NCCL", "retape::nccl");
  }

  /// An option that is off leaves what the program has set by itself.
  static void configure(const train::Options& options) {
    if (options.tf32) cuda::set_allow_tf32(true);
    if (options.deterministic) cuda::set_deterministic(true);
    if (options.threads) set_num_threads(*options.threads);
  }

  static std::string describe(int ranks) {
    return join("cuda (", cuda::device_name(), "), ranks: ", ranks);
  }

  static std::string take_routes() {
    const auto line = [](const char* label, const std::string& text) {
      return text.empty() ? "" : label + text + '\n';
    };
    return line("attention   ", cuda::take_attention_paths()) +
           line("fallbacks   ", cuda::take_fallbacks());
  }
};
#endif

}  // namespace retape::detail::training
