// The Communicator over NCCL.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/cuda/runtime.hpp"
#include "retape/dist/communicator.hpp"
#include "retape/dist/group/region_parts.hpp"
#include "retape/dist/nccl/channel.hpp"
#include "retape/dist/nccl/staging.hpp"

namespace retape::detail {

/// Device regions share one channel, and therefore one order. For them, `wait` only makes
/// `cuda::stream()` wait for the collective, and the host never blocks. Host regions, such as
/// headers, have a second channel: behind the gradients, they would wait for the whole backward
/// pass.
class NcclCommunicator final : public dist::Communicator {
 public:
  NcclCommunicator(const ncclUniqueId& id, int rank, int size, dist::Seconds timeout,
                   std::string_view usage_hint)
      : rank_(rank),
        size_(size),
        timeout_(timeout),
        device_(rank, id, rank, size, usage_hint),
        host_(rank, device_.handle, rank) {}

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  dist::Seconds timeout() const { return timeout_; }
  cudaStream_t side_stream() const { return device_.stream; }

  Ticket all_reduce(const Region& region, dist::ReduceOp op) override {
    const ncclRedOp_t nccl_op = std::array{ncclSum, ncclMin, ncclMax}[static_cast<std::size_t>(op)];
    return launch(
        "an all-reduce", region, [&](const Region& all, ncclComm_t comm, cudaStream_t stream) {
          return ncclAllReduce(all.data, all.data, all.count, type_of(all), nccl_op, comm, stream);
        });
  }

  Ticket all_gather(const Region& region, std::span<const std::size_t> counts) override {
    check_counts(region, counts, size_);
    return launch("an all-gather", region,
                  [&](const Region& all, ncclComm_t comm, cudaStream_t stream) {
                    const std::vector<Region> parts = parts_of(all, counts);
                    if (all_equal(counts)) {
                      return ncclAllGather(parts[rank_].data, all.data, counts[0], type_of(all),
                                           comm, stream);
                    }
                    return as_one_group(parts, [&](const Region& part, int root) {
                      return ncclBroadcast(part.data, part.data, part.count, type_of(all), root,
                                           comm, stream);
                    });
                  });
  }

  Ticket reduce_scatter(const Region& region, std::span<const std::size_t> counts) override {
    check_counts(region, counts, size_);
    return launch(
        "a reduce-scatter", region, [&](const Region& all, ncclComm_t comm, cudaStream_t stream) {
          const std::vector<Region> parts = parts_of(all, counts);
          const ncclDataType_t type = type_of(all);
          if (all_equal(counts)) {
            return ncclReduceScatter(all.data, parts[rank_].data, counts[0], type, ncclSum, comm,
                                     stream);
          }
          return as_one_group(parts, [&](const Region& part, int root) {
            return ncclReduce(part.data, part.data, part.count, type, ncclSum, root, comm, stream);
          });
        });
  }

  Ticket broadcast(const Region& region, int root) override {
    require(root >= 0 && root < size_, "Communicator", "there is no rank ", root);
    return launch(
        "a broadcast", region, [&](const Region& all, ncclComm_t comm, cudaStream_t stream) {
          return ncclBroadcast(all.data, all.data, all.count, type_of(all), root, comm, stream);
        });
  }

  /// Once the host has seen a collective end, all later kernels follow it, so no stream has to
  /// wait.
  bool test(Ticket ticket) override {
    const auto found = open_.find(ticket);
    if (found == open_.end()) return true;
    if (!found->second.work->done.reached()) return false;
    conclude(found->second);
    open_.erase(found);
    return true;
  }

  void wait(Ticket ticket, std::string_view what) override {
    const auto found = open_.find(ticket);
    if (found == open_.end()) return;
    NcclWork& work = *found->second.work;
    found->second.channel->watchdog.rename(work, what);
    if (found->second.staged) {
      work.done.synchronize();
      conclude(found->second);
    } else {
      work.done.block(cuda::stream());
    }
    open_.erase(found);
  }

  /// The new time-out applies to the collectives that start from now on.
  void set_timeout(dist::Seconds timeout) override {
    require_positive_timeout("set_timeout", timeout);
    timeout_ = timeout;
  }

  /// The launcher ends the other ranks, or else their own time-out does.
  [[noreturn]] void abort(std::string_view message) override { host_.watchdog.abort(message); }

  /// Destroys NCCL's communicators. Every rank must have started the same collectives.
  void close() {
    closed_ = true;
    device_.close();
    host_.close();
  }

 private:
  /// A collective that neither `test` nor `wait` has reported yet.
  struct Open {
    NcclChannel* channel;
    std::shared_ptr<NcclWork> work;
    std::unique_ptr<StagedBytes> staged;  ///< for a host region
  };

  /// Starts a collective on a device region, or on the device copy of a host region.
  using Call = std::function<ncclResult_t(const Region&, ncclComm_t, cudaStream_t)>;

  static ncclDataType_t type_of(const Region& region) {
    return std::array{ncclUint8, ncclInt64, ncclFloat32,
                      ncclFloat64}[static_cast<std::size_t>(region.type)];
  }

  static bool all_equal(std::span<const std::size_t> counts) {
    return std::ranges::count(counts, counts.front()) == std::ssize(counts);
  }

  static ncclResult_t as_one_group(const std::vector<Region>& parts, const auto& call) {
    ncclResult_t status = ncclGroupStart();
    if (is_nccl_error(status)) return status;
    for (int root = 0; root < std::ssize(parts) && !is_nccl_error(status); ++root) {
      if (parts[root].count > 0) status = call(parts[root], root);
    }
    const ncclResult_t end = ncclGroupEnd();
    return is_nccl_error(status) ? status : end;
  }

  Ticket launch(std::string_view name, const Region& region, const Call& call) {
    require(!closed_, "nccl_world", "NCCL has been finalised");
    require(region.device == Cuda::name || region.device == Cpu::name, "nccl_world",
            "NCCL moves only host and CUDA memory, but this tensor is on ", region.device);
    const Ticket ticket = ++last_ticket_;
    if (region.count == 0) return ticket;
    try {
      open_.emplace(ticket, enqueue(name, region, call));
    } catch (const std::exception& error) {  // no later collective would match the other ranks'
      abort(join("rank ", rank_, ": ", error.what()));
    }
    return ticket;
  }

  Open enqueue(std::string_view name, Region region, const Call& call) {
    cudaStream_t compute = cuda::stream();  // also makes the GPU current in this thread
    const std::size_t bytes = region.count * bytes_per_element(region);
    NcclChannel& channel = region.device == Cuda::name ? device_ : host_;
    Open open{&channel, std::make_shared<NcclWork>(), nullptr};
    NcclWork& work = *open.work;
    work.timeout = timeout_;
    work.safe_to_abort = region.device == Cpu::name && region.type == Type::byte;
    work.what = join(name, " of ", bytes, " bytes on ", region.device);
    channel.watchdog.watch(open.work);  // before the call, which may wait for the other ranks
    if (region.device == Cuda::name) {
      work.ready.record(compute);
      work.ready.block(channel.stream);
    } else {
      open.staged = std::make_unique<StagedBytes>(region.data, bytes);
      open.staged->start_upload(channel.stream);
      region.data = open.staged->on_device();
    }
    channel.handle.run(name, [&](ncclComm_t comm) { return call(region, comm, channel.stream); });
    if (open.staged) open.staged->start_download(channel.stream);
    work.done.record(channel.stream);
    work.enqueued = true;
    return open;
  }

  static void conclude(const Open& open) {
    open.channel->watchdog.confirm();
    if (open.staged) open.staged->deliver();
  }

  int rank_;
  int size_;
  dist::Seconds timeout_;
  NcclChannel device_;
  NcclChannel host_;
  std::map<Ticket, Open> open_;
  Ticket last_ticket_ = 0;
  bool closed_ = false;
};

}  // namespace retape::detail
