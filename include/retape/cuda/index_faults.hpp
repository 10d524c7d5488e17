// Indices are checked on the GPU while the host goes on. A bad one is thrown when the host next
// waits for the GPU, and until then optimizers change nothing.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include "retape/core/late_errors.hpp"
#include "retape/cuda/launch.hpp"
#include "retape/cuda/memory.hpp"
#include "retape/kernels/indexing.cuh"

namespace retape::detail::gpu {

class IndexFaults {
 public:
  static IndexFaults& instance() {
    static auto* const faults = new IndexFaults;
    return *faults;
  }

  const kernels::IndexFault* record() const { return record_; }

  void check_later(const Index* indices, Index count, Index limit, std::optional<Index> ignored,
                   const std::function<void(Index)>& refuse) {
    if (rehearsing()) return;
    const std::scoped_lock lock(mutex_);
    if (refusals_.size() == remembered_checks) refusals_.pop_front();
    refusals_.push_back(refuse);
    launch_each("check_indices", count,
                kernels::CheckIndices{indices, limit, ignored.has_value(), ignored.value_or(0),
                                      ++checks_, record_});
  }

  /// Waits for `cuda::stream()`, and throws for the first bad index since the last time.
  void synchronize() {
    const std::scoped_lock lock(mutex_);
    if (!refusals_.empty()) {
      copy_async(seen_, record_, sizeof *seen_, cudaMemcpyDeviceToHost, cuda::stream());
    }
    check(cudaStreamSynchronize(cuda::stream()), "cudaStreamSynchronize");
    const auto refusals = std::exchange(refusals_, {});
    if (refusals.empty() || seen_->check == 0) return;
    ++late_errors;
    clear(record_, sizeof *record_);
    const std::size_t age = checks_ - seen_->check;
    if (age < refusals.size()) refusals[refusals.size() - 1 - age](seen_->index);
    fail("cuda", "index ", seen_->index, " of an earlier op is out of range");
  }

  /// Calls `synchronize`, but only if indices were checked since its last call.
  void settle() {
    if (const std::scoped_lock lock(mutex_); refusals_.empty()) return;
    synchronize();
  }

 private:
  static constexpr std::size_t remembered_checks = 4096;

  IndexFaults() {
    void* memory = nullptr;
    check(cudaMallocAsync(&memory, sizeof *record_, cuda::stream()), "cudaMallocAsync");
    record_ = static_cast<kernels::IndexFault*>(memory);
    check(cudaMemsetAsync(record_, 0, sizeof *record_, cuda::stream()), "cudaMemsetAsync");
    check(cudaHostAlloc(&memory, sizeof *seen_, cudaHostAllocDefault), "cudaHostAlloc");
    seen_ = static_cast<kernels::IndexFault*>(memory);
  }

  std::mutex mutex_;
  kernels::IndexFault* record_;
  kernels::IndexFault* seen_;                        // the host's copy
  std::deque<std::function<void(Index)>> refusals_;  // of the latest checks
  unsigned long long checks_ = 0;
};

}  // namespace retape::detail::gpu
