// What the loop needs of a GPU. It is compiled once for both builds, and gpu.cpp sets `gpu` in the
// one that has CUDA.
#pragma once

#include <string>

#include <retape/dist/world.hpp>

#include <retape/train/options.hpp>

namespace trainer {

struct Gpu {
  /// Chooses this rank's GPU, and applies the flags to it.
  rt::dist::World (*start)(const Options& options);
  std::string (*name)();
  std::string (*attention_paths)();
};

inline const Gpu* gpu = nullptr;

inline bool on_gpu(const Options& options) { return options.device == "cuda"; }

}  // namespace trainer
