// Keeps cuDNN's plans, and runs them in retape's stream.
#pragma once

#include <cuda_runtime_api.h>
#include <cudnn.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string_view>

#include "retape/core/error.hpp"
#include "retape/cuda/cudnn/graphs.hpp"
#include "retape/cuda/cudnn/plans.hpp"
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
  std::mutex mutex;  ///< a handle serves one thread at a time
  cudnnHandle_t handle = make_handle(cuda::stream());
  std::uint64_t uses = 0;
};

/// The library is never destroyed, since at exit the runtime may already be gone.
inline Library& library() {
  static auto* const instance = new Library;
  return *instance;
}

/// Launches the problem's plan. If `make` finds none, this returns false.
template <class Problem>
bool launch(const Problem& problem, const auto& make, VariantPack pack) {
  struct Kept {
    Plan plan;
    std::uint64_t last_use = 0;
  };
  constexpr std::size_t most_plans = 1024;
  static auto& plans = *new std::map<Problem, Kept>;  // each takes up to a second to compile
  Library& shared = library();
  const std::scoped_lock lock(shared.mutex);
  auto found = plans.find(problem);
  if (found == plans.end()) {
    if (plans.size() == most_plans) {  // a plan must outlive its kernels' launches
      gpu::check(cudaStreamSynchronize(cuda::stream()), "cudaStreamSynchronize");
      plans.erase(
          std::ranges::min_element(plans, {}, [](const auto& old) { return old.second.last_use; }));
    }
    found = plans.emplace(problem, Kept{make(shared.handle)}).first;
  }
  found->second.last_use = ++shared.uses;
  const Plan& plan = found->second.plan;
  if (!plan.graph) return false;

  const Scratch<std::byte> workspace(plan.workspace_bytes);
  if (rehearsing()) return true;
  // Before 9.18, ragged attention's backward read workspace that it had not written.
  if (cudnnGetVersion() < 91800) clear(workspace.data(), plan.workspace_bytes);
  check(attempt([&] { return plan.graph->execute(shared.handle, pack, workspace.data()); }),
        "the launch");
  return true;
}

}  // namespace retape::detail::gpu::cudnn
