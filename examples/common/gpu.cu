// The start of a run on GPUs, and the optimizers' kernels for them.
#include <retape/cuda.hpp>
#include <retape/train.hpp>

#include "gpu.hpp"

retape::dist::World trainer::start_on_gpu(const rt::train::Options& options) {
  // The optimizers are made in recipe.ipp, which nvcc does not compile.
  rt::optim::compile_rule<rt::optim::AdamWOptions, rt::Cuda>();
  rt::optim::compile_rule<rt::optim::MuonOptions, rt::Cuda>();
  rt::optim::compile_rule<rt::optim::SGDOptions, rt::Cuda>();
  return rt::train::start<rt::Cuda>(options);
}
