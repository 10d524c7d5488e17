#include "gpu.hpp"

#include <retape/cuda/attention_paths.hpp>
#include <retape/cuda/runtime.hpp>
#include <retape/dist/local.hpp>
#include <retape/nccl.hpp>

namespace trainer {
namespace {

rt::dist::World start(const Options& options) {
  rt::cuda::set_allow_tf32(options.tf32);
  rt::cuda::set_deterministic(options.deterministic);
  if (!rt::dist::launched()) return rt::dist::local_world();
  return rt::dist::nccl_world({.timeout = rt::dist::Seconds(options.timeout)});
}

constexpr Gpu cuda{&start, &rt::cuda::device_name, &rt::cuda::take_attention_paths};
[[maybe_unused]] const Gpu* const registered_gpu = gpu = &cuda;

}  // namespace
}  // namespace trainer
