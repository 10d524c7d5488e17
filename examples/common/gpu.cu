// The start of a run on GPUs, and the optimizers' kernels for them.
#include <retape/cuda.hpp>
#include <retape/train.hpp>

#include "gpu.hpp"

namespace trainer {
namespace {

rt::dist::World start_with_optimizers(const rt::train::Options& options) {
  // The optimizers are made in recipe.ipp, which nvcc does not compile.
  rt::optim::compile_rule<rt::optim::AdamWOptions, rt::Cuda>();
  rt::optim::compile_rule<rt::optim::MuonOptions, rt::Cuda>();
  rt::optim::compile_rule<rt::optim::SGDOptions, rt::Cuda>();
  return rt::train::start<rt::Cuda>(options);
}

[[maybe_unused]] const auto offered_start = start_on_gpu = start_with_optimizers;

}  // namespace
}  // namespace trainer
