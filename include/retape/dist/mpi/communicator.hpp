// The Communicator over MPI's non-blocking collectives.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "retape/dist/communicator.hpp"
#include "retape/dist/group/region_parts.hpp"
#include "retape/dist/mpi/liveness_probe.hpp"
#include "retape/dist/process/deadline.hpp"

namespace retape::detail {

class MpiCommunicator final : public dist::Communicator {
 public:
  /// The communicator works on a duplicate of `comm`, which MPI_Finalize frees. MPI counts elements
  /// in an int, so a region of more than `max_count` elements travels in pieces.
  explicit MpiCommunicator(MPI_Comm comm, std::size_t max_count = std::size_t{1} << 27U)
      : max_count_(max_count) {
    require_mpi_thread();
    check_mpi(MPI_Comm_dup(comm, &comm_), "MPI_Comm_dup");
    check_mpi(MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    check_mpi(MPI_Comm_rank(comm_, &rank_), "MPI_Comm_rank");
    check_mpi(MPI_Comm_size(comm_, &size_), "MPI_Comm_size");
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  Ticket all_reduce(const Region& region, dist::ReduceOp op) override {
    MPI_Op mpi_op = std::array{MPI_SUM, MPI_MIN, MPI_MAX}[static_cast<std::size_t>(op)];
    Work& work = open(region);
    in_pieces(region, work, [&](void* data, int count, MPI_Request* request) {
      check_mpi(MPI_Iallreduce(MPI_IN_PLACE, data, count, type_of(region), mpi_op, comm_, request),
                "MPI_Iallreduce");
    });
    return last_ticket_;
  }

  Ticket all_gather(const Region& region, std::span<const std::size_t> counts) override {
    check_counts(region, counts, size_);
    const std::vector<Region> parts = parts_of(region, counts);
    Work& work = open(region);
    if (region.count > max_count_ || region.count == 0) {
      for (int root = 0; root < size_; ++root) start_broadcast(parts[root], root, work);
      return last_ticket_;
    }
    work.counts.assign(counts.begin(), counts.end());
    std::exclusive_scan(work.counts.begin(), work.counts.end(), std::back_inserter(work.offsets),
                        0);
    check_mpi(
        MPI_Iallgatherv(MPI_IN_PLACE, 0, type_of(region), region.data, work.counts.data(),
                        work.offsets.data(), type_of(region), comm_, &work.requests.emplace_back()),
        "MPI_Iallgatherv");
    return last_ticket_;
  }

  /// This runs one MPI_Ireduce per rank. MPI_Ireduce_scatter would put the sum at the start of the
  /// region, not in the rank's own part.
  Ticket reduce_scatter(const Region& region, std::span<const std::size_t> counts) override {
    check_counts(region, counts, size_);
    const std::vector<Region> parts = parts_of(region, counts);
    Work& work = open(region);
    for (int root = 0; root < size_; ++root) {
      in_pieces(parts[root], work, [&](void* data, int count, MPI_Request* request) {
        check_mpi(MPI_Ireduce(root == rank_ ? MPI_IN_PLACE : data, root == rank_ ? data : nullptr,
                              count, type_of(region), MPI_SUM, root, comm_, request),
                  "MPI_Ireduce");
      });
    }
    return last_ticket_;
  }

  Ticket broadcast(const Region& region, int root) override {
    start_broadcast(region, root, open(region));
    return last_ticket_;
  }

  bool test(Ticket ticket) override {
    const auto work = in_flight_.find(ticket);
    if (work == in_flight_.end()) return true;
    std::vector<MPI_Request>& requests = work->second.requests;
    int ended = 0;
    check_mpi(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &ended,
                          MPI_STATUSES_IGNORE),
              "MPI_Testall");
    if (ended != 0) in_flight_.erase(work);
    return ended != 0;
  }

  void wait(Ticket ticket, std::string_view what) override {
    using namespace std::chrono_literals;
    const auto start = std::chrono::steady_clock::now();
    while (!test(ticket)) {
      const dist::Seconds waited = std::chrono::steady_clock::now() - start;
      if (waited > timeout_) abort_after_timeout(what);
      if (waited < 250ms) {
        std::this_thread::yield();  // the rank that is awaited may need this core
      } else {
        MpiLivenessProbe(comm_, rank_, size_).answer();
        std::this_thread::sleep_for(50us);
      }
    }
  }

  void set_timeout(dist::Seconds timeout) override {
    require_positive_timeout("set_timeout", timeout);
    timeout_ = timeout;
  }

  [[noreturn]] void abort(std::string_view message) override {
    std::cout.flush();
    std::cerr << join(message, '\n');
    MPI_Abort(comm_, EXIT_FAILURE);
    std::_Exit(EXIT_FAILURE);
  }

 private:
  /// A collective that is in flight. MPI reads the counts and offsets until it has ended.
  struct Work {
    std::vector<MPI_Request> requests;
    std::vector<int> counts;
    std::vector<int> offsets;
  };

  static MPI_Datatype type_of(const Region& region) {
    return std::array{MPI_BYTE, MPI_INT64_T, MPI_FLOAT,
                      MPI_DOUBLE}[static_cast<std::size_t>(region.type)];
  }

  Work& open(const Region& region) {
    require(region.device == Cpu::name, "mpi_world",
            "MPI moves only host memory, but this tensor is on ", region.device,
            "; for GPUs, use nccl_world");
    require_mpi_thread();
    return in_flight_[++last_ticket_];
  }

  void in_pieces(const Region& region, Work& work, const auto& start) const {
    for (std::size_t first = 0; first < region.count; first += max_count_) {
      start(address_in(region, first), static_cast<int>(std::min(max_count_, region.count - first)),
            &work.requests.emplace_back());
    }
  }

  void start_broadcast(const Region& region, int root, Work& work) const {
    in_pieces(region, work, [&](void* data, int count, MPI_Request* request) {
      check_mpi(MPI_Ibcast(data, count, type_of(region), root, comm_, request), "MPI_Ibcast");
    });
  }

  [[noreturn]] void abort_after_timeout(std::string_view what) {
    std::string absent;
    for (const int rank : MpiLivenessProbe(comm_, rank_, size_).absent_ranks()) {
      absent += join(absent.empty() ? "" : ", ", "rank ", rank);
    }
    abort(join("rank ", rank_, ": timed out after ", timeout_.count(), " s at ", what,
               absent.empty() ? "; every rank is waiting" : "; no answer from ", absent));
  }

  MPI_Comm comm_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  std::size_t max_count_;
  dist::Seconds timeout_{std::numeric_limits<double>::infinity()};
  std::map<Ticket, Work> in_flight_;
  Ticket last_ticket_ = 0;
};

}  // namespace retape::detail
