#include <chrono>
#include <string>
#include <vector>

#include <retape/cuda.hpp>
#include <retape/nccl.hpp>

#include "pins.hpp"

namespace api::gpu {

namespace cuda = rt::cuda;

void runtime() {
  are<int>(cuda::device_count(), cuda::current_device());
  are<bool>(cuda::is_available(), cuda::allow_tf32(), cuda::is_deterministic());
  are<std::string>(cuda::device_name(), cuda::take_attention_paths(), cuda::take_fallbacks());
  are<cudaStream_t>(cuda::stream());
  cuda::set_device(0);
  cuda::set_allow_tf32(true);
  cuda::set_deterministic(true);
  cuda::synchronize();

  are<rt::MemoryStats>(rt::memory_stats<rt::Cuda>());
  rt::reset_peak_memory_stats<rt::Cuda>();
  rt::empty_cache<rt::Cuda>();
}

void tensors(const Tensor& x) {
  const rt::Tensor<float, rt::Cuda> doubled = x.to<rt::Cuda>() * 2;
  are<Tensor>(doubled.to<rt::Cpu>());
  const rt::Pinned<float, rt::Cuda> pinned({2}, std::vector<double>{1, 2});
  are<rt::Tensor<float, rt::Cuda>>(pinned.upload());
}

__global__ void kernel(float* /*out*/, Index /*count*/) {}

struct Task {
  RETAPE_HOST_DEVICE void operator()(Index /*index*/) const {}
};

void launches() {
  const rt::Scratch<float, rt::Cuda> scratch(4);
  const cuda::Geometry geometry{
      .blocks = 1, .threads = 32, .threads_y = 1, .shared_bytes = 0, .blocks_y = 1};
  are<cuda::Geometry>(cuda::thread_per_index(4));
  are<Index>(cuda::multiprocessor_count());
  cuda::launch("name", kernel, geometry, scratch.data(), 4);
  cuda::launch_each("name", 4, Task{});
  rt::for_each_index<rt::Cuda>("name", 4, 1, Task{});
  cuda::check(cudaSuccess, "call");
}

void worlds() {
  are<rt::dist::World>(rt::dist::nccl_world(),
                       rt::dist::nccl_world({.timeout = std::chrono::minutes(1)}));
  static_assert(!rt::dist::NcclOptions{}.timeout);
}

}  // namespace api::gpu
