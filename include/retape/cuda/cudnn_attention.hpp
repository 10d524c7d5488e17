// Runs cuDNN's attention plans in retape's stream.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <cstddef>
#include <map>
#include <mutex>
#include <string_view>
#include <utility>

#include "retape/core/error.hpp"
#include "retape/cuda/cudnn_graphs.hpp"
#include "retape/cuda/cudnn_plans.hpp"
#include "retape/cuda/fused_attention.hpp"
#include "retape/cuda/memory.hpp"
#include "retape/cuda/runtime.hpp"

namespace retape::detail::gpu::cudnn {

inline void check(cudnnStatus_t status, std::string_view call) {
  if (status != CUDNN_STATUS_SUCCESS) fail(call, cudnnGetErrorString(status));
}

inline cudnnHandle_t make_handle(cudaStream_t stream) {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "cudnnCreate");
  const cudnnStatus_t status = cudnnSetStream(handle, stream);
  if (status != CUDNN_STATUS_SUCCESS) cudnnDestroy(handle);
  check(status, "cudnnSetStream");
  return handle;
}

struct Library {
  static constexpr std::size_t most_plans = 1024;

  std::mutex mutex;  ///< a handle serves one thread at a time
  cudnnHandle_t handle = make_handle(cuda::stream());
  std::map<std::pair<Pass, FusedProblem>, Plan> plans;  ///< each takes a second to compile
};

/// Never destroyed: at exit the runtime may already be gone.
inline Library& library() {
  static auto* const instance = new Library;
  return *instance;
}

/// Where there is a plan, calls `prepare` and then launches it.
template <class Prepare>
bool run(Pass pass, const FusedProblem& problem, VariantPack pack, const Prepare& prepare) {
  const Runtime& device = runtime();
  const int sm = 10 * device.properties.major + device.properties.minor;
  if (!is_trusted(pass, problem, sm, cudnnGetVersion())) return false;

  Library& shared = library();
  const std::scoped_lock lock(shared.mutex);
  auto found = shared.plans.find({pass, problem});
  if (found == shared.plans.end()) {
    if (shared.plans.size() == Library::most_plans) {  // a plan must outlive its kernels' launches
      gpu::check(cudaStreamSynchronize(device.stream), "cudaStreamSynchronize");
      shared.plans.clear();
    }
    Plan made = make_plan(graph_of(pass, problem, sm), shared.handle);
    found = shared.plans.emplace(std::pair(pass, problem), std::move(made)).first;
  }
  const Plan& plan = found->second;
  if (!plan.graph) return false;

  const Scratch<std::byte> workspace(plan.workspace_bytes);
  if (rehearsing()) return true;
  prepare();
  check(attempt([&] { return plan.graph->execute(shared.handle, pack, workspace.data()); }),
        "the launch");
  return true;
}

inline bool forward(const FusedProblem& problem, const FusedTensors& tensors, void* output,
                    float* log_sums) {
  return run(Pass::forward, problem, forward_pack(problem, tensors, output, log_sums), [] {});
}

inline bool backward(const FusedProblem& problem, const FusedTensors& tensors, const void* output,
                     const float* log_sums, const void* output_grad, const FusedGradients& grads) {
  // cuDNN does not promise to write the gradients of keys that no query sees.
  const auto clear_unseen = [&] {
    if (!problem.padded && !(problem.causal && problem.keys > problem.queries)) return;
    constexpr std::size_t element_bytes = 2;
    const Index rows = problem.batch * problem.keys * problem.heads;
    clear(grads.key, static_cast<std::size_t>(rows * problem.width) * element_bytes);
    clear(grads.value, static_cast<std::size_t>(rows * problem.value_width) * element_bytes);
  };
  return run(Pass::backward, problem,
             backward_pack(problem, tensors, output, log_sums, output_grad, grads), clear_unseen);
}

inline constexpr FusedAttention attention{.forward = &forward, .backward = &backward};

}  // namespace retape::detail::gpu::cudnn
