// Indices are checked on the GPU while the host goes on. A bad one is thrown when the host next
// waits for the GPU, and until then optimizers change nothing.
#pragma once

#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <utility>

#include "retape/core/download.hpp"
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
                   const std::function<void(Index)>& refusal) {
    if (rehearsing()) return;
    const std::scoped_lock lock(mutex_);
    if (refusals_.size() == remembered_checks) refusals_.pop_front();
    refusals_.push_back(refusal);
    unsettled_ = true;
    launch_each("check_indices", count,
                kernels::CheckIndices{indices, limit, ignored.has_value(), ignored.value_or(0),
                                      ++checks_, record_});
  }

  /// Queues the exchange of records with the other ranks, so that no rank's optimizer uses
  /// gradients into which a bad index went.
  void share(int rank, int ranks, const GatherOnDevice& gather) {
    const Scratch<kernels::IndexFault> all(ranks);
    copy_async(all.data() + rank, record_, sizeof *record_, cudaMemcpyDeviceToDevice,
               cuda::stream());
    gather(all.data(), sizeof *record_);
    const std::scoped_lock lock(mutex_);
    launch_each("check_indices", 1, kernels::AdoptFault{all.data(), ranks, record_});
    unsettled_ = true;
  }

  /// Queues a copy of the record to pinned memory. It returns false instead if there can be no
  /// fault.
  bool copy_record(kernels::IndexFault* pinned) {
    const std::scoped_lock lock(mutex_);
    return copy_if_unsettled(pinned);
  }

  /// Waits for `cuda::stream()`, and throws for the first bad index since the last time.
  void synchronize() {
    const std::scoped_lock lock(mutex_);
    const bool copied = copy_if_unsettled(seen_);
    check(cudaStreamSynchronize(cuda::stream()), "cudaStreamSynchronize");
    const auto refusals = std::exchange(refusals_, {});
    unsettled_ = false;
    if (!copied || seen_->check == 0) return;
    ++late_errors;
    clear(record_, sizeof *record_);
    try {
      refuse(*seen_, refusals);
    } catch (const Error&) {
      thrown_ = {seen_->check, std::current_exception()};
      throw;
    }
  }

  /// Throws for a fault that a copy of the record shows, even if `synchronize` has done so.
  [[noreturn]] void throw_for(const kernels::IndexFault& fault) {
    synchronize();
    const std::scoped_lock lock(mutex_);
    if (thrown_.first == fault.check) std::rethrow_exception(thrown_.second);
    refuse(fault, {});
  }

 private:
  static constexpr std::size_t remembered_checks = 4096;

  using Refusals = std::deque<std::function<void(Index)>>;

  bool copy_if_unsettled(kernels::IndexFault* pinned) const {
    if (unsettled_) {
      copy_async(pinned, record_, sizeof *record_, cudaMemcpyDeviceToHost, cuda::stream());
    }
    return unsettled_;
  }

  [[noreturn]] void refuse(const kernels::IndexFault& fault, const Refusals& latest) const {
    if (fault.check >= kernels::fault_of_rank) {
      throw OtherRankError(join("cuda: index ", fault.index, " of an op on rank ",
                                fault.check - kernels::fault_of_rank, " is out of range"));
    }
    const std::size_t age = checks_ - fault.check;
    if (age < latest.size()) latest[latest.size() - 1 - age](fault.index);
    fail("cuda", "index ", fault.index, " of an earlier op is out of range");
  }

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
  kernels::IndexFault* seen_;  // the host's copy
  Refusals refusals_;          // of the latest checks
  bool unsettled_ = false;     // the record may have changed since the host last saw it
  std::pair<unsigned long long, std::exception_ptr> thrown_;  // the last error, and its check
  unsigned long long checks_ = 0;
};

}  // namespace retape::detail::gpu
