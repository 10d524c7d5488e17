// Owns a non-blocking ncclComm_t and turns its errors into exceptions.
#pragma once

#include <nccl.h>

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <utility>

#include "retape/core/error.hpp"

namespace retape::detail {

inline bool is_nccl_error(ncclResult_t status) {
  return status != ncclSuccess && status != ncclInProgress;
}

/// Describes an error. The status alone says little, so this adds NCCL's last warning.
inline std::string describe_nccl(ncclResult_t status) {
  const std::string_view warning = ncclGetLastError(nullptr);
  return join(ncclGetErrorString(status), warning.empty() ? "" : ": ", warning);
}

inline void check_nccl(ncclResult_t status, std::string_view call) {
  if (is_nccl_error(status)) fail(call, describe_nccl(status));
}

/// Only a non-blocking communicator can be aborted safely, and only while no other thread is inside
/// NCCL. Even ncclCommGetAsyncError changes it, so every call holds the lock.
class NcclHandle {
 public:
  /// The constructor waits for all ranks, with no time limit. It adds `usage_hint` to an
  /// ncclInvalidUsage error, which is how NCCL refuses two ranks on one GPU.
  NcclHandle(const ncclUniqueId& id, int rank, int size, std::string_view usage_hint) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    config.splitShare = 0;  // so that aborting the second communicator leaves this one alone
    const ncclResult_t status = settled(ncclCommInitRankConfig(&comm_, size, id, rank, &config));
    if (status == ncclSuccess) return;
    const std::string cause = describe_nccl(status);
    if (comm_ != nullptr) ncclCommAbort(comm_);
    fail("ncclCommInitRankConfig", cause, status == ncclInvalidUsage ? usage_hint : "");
  }

  /// A second communicator of the parent's ranks, for small messages. It takes one thread block, so
  /// that its kernels find room beside the parent's.
  NcclHandle(NcclHandle& parent, int rank) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    config.minCTAs = config.maxCTAs = 1;
    parent.run("ncclCommSplit",
               [&](ncclComm_t comm) { return ncclCommSplit(comm, 0, rank, &comm_, &config); });
    // A thread of NCCL's writes the handle, and may do so after the parent is ready again.
    while (std::atomic_ref(comm_).load() == nullptr) {
      check_nccl(parent.poll(), "ncclCommSplit");
      std::this_thread::yield();
    }
    check_nccl(settled(ncclInProgress), "ncclCommSplit");
  }

  /// Runs `call(comm)`, which returns a status. A thread of NCCL's puts the work into its stream,
  /// and this function waits for that, because an event recorded earlier would precede the work.
  void run(std::string_view name, const auto& call) {
    std::unique_lock lock(mutex_);
    const ncclResult_t status = call(comm_);
    lock.unlock();
    check_nccl(settled(status), name);
  }

  /// Returns the communicator's state, without waiting for a thread that is inside NCCL.
  ncclResult_t poll() {
    const std::unique_lock lock(mutex_, std::try_to_lock);
    return lock ? state() : ncclInProgress;
  }

  /// Aborts the communicator and keeps the lock. Every later call blocks, so the process must end.
  void abort() {
    mutex_.lock();
    if (comm_ != nullptr) ncclCommAbort(comm_);  // its own failure would change nothing
  }

  void destroy() {
    run("ncclCommFinalize", &ncclCommFinalize);
    const std::scoped_lock lock(mutex_);
    check_nccl(ncclCommDestroy(std::exchange(comm_, nullptr)), "ncclCommDestroy");
  }

 private:
  ncclResult_t state() const {
    ncclResult_t state = ncclSuccess;
    const ncclResult_t status = ncclCommGetAsyncError(comm_, &state);
    return status == ncclSuccess ? state : status;
  }

  ncclResult_t settled(ncclResult_t status) {
    using namespace std::chrono_literals;
    const auto start = std::chrono::steady_clock::now();
    while (status == ncclInProgress) {
      if (std::chrono::steady_clock::now() - start < 10ms) {
        std::this_thread::yield();
      } else {  // it is connecting to other ranks
        std::this_thread::sleep_for(200us);
      }
      const std::scoped_lock lock(mutex_);
      status = state();
    }
    return status;
  }

  ncclComm_t comm_ = nullptr;
  std::mutex mutex_;
};

}  // namespace retape::detail
