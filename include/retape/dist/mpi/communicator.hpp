// The Communicator over MPI's non-blocking collectives.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <deque>
#include <functional>
#include <iostream>
#include <limits>
#include <map>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "retape/core/pager.hpp"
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
    in_pieces(region, work, true, [=, this](void* data, int count, MPI_Request* request) {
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
    enqueue(work, 0, [this, region, &work](MPI_Request* request) {
      check_mpi(MPI_Iallgatherv(MPI_IN_PLACE, 0, type_of(region), region.data, work.counts.data(),
                                work.offsets.data(), type_of(region), comm_, request),
                "MPI_Iallgatherv");
    });
    return last_ticket_;
  }

  /// This runs one MPI_Ireduce per rank. MPI_Ireduce_scatter would put the sum at the start of the
  /// region, not in the rank's own part.
  Ticket reduce_scatter(const Region& region, std::span<const std::size_t> counts) override {
    check_counts(region, counts, size_);
    const std::vector<Region> parts = parts_of(region, counts);
    Work& work = open(region);
    for (int root = 0; root < size_; ++root) {
      in_pieces(parts[root], work, true, [=, this](void* data, int count, MPI_Request* request) {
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
    start_queued();
    if (work->second.queued > 0) return false;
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
    std::size_t queued = 0;  ///< the calls that have not started
  };

  /// One call of MPI. All ranks make the same calls in the same order, but not at the same time.
  struct Call {
    Ticket ticket;
    std::size_t request;  ///< its index among those of its Work
    std::size_t summed_bytes;
    std::function<void(MPI_Request*)> start;
  };

  /// MPI takes scratch memory of up to twice the bytes that it sums. So sums travel in pieces, and
  /// under a MemoryLimit only a few of those are under way at once.
  static constexpr std::size_t summed_piece = std::size_t{1} << 19U;  // elements
  static constexpr std::size_t most_summed_bytes = std::size_t{4} << 20U;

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

  void enqueue(Work& work, std::size_t summed_bytes, std::function<void(MPI_Request*)> start) {
    queued_.push_back({last_ticket_, work.requests.size(), summed_bytes, std::move(start)});
    work.requests.push_back(MPI_REQUEST_NULL);
    ++work.queued;
    start_queued();
  }

  void start_queued() {
    while (!queued_.empty()) {
      for (; summing_bytes_ >= most_summed_bytes; summing_.pop_front()) {
        if (!has_ended(summing_.front())) return;
        summing_bytes_ -= summing_.front().summed_bytes;
      }
      const Call call = std::move(queued_.front());
      queued_.pop_front();
      Work& work = in_flight_.at(call.ticket);
      --work.queued;
      call.start(&work.requests[call.request]);
      if (Pager::active == nullptr || call.summed_bytes == 0) continue;
      // A small sum counts as a kilobyte, which keeps the list short.
      summing_.push_back(
          {call.ticket, call.request, std::max<std::size_t>(call.summed_bytes, 1024), nullptr});
      summing_bytes_ += summing_.back().summed_bytes;
    }
  }

  bool has_ended(const Call& call) {
    const auto work = in_flight_.find(call.ticket);
    if (work == in_flight_.end()) return true;
    int ended = 0;
    check_mpi(MPI_Test(&work->second.requests[call.request], &ended, MPI_STATUS_IGNORE),
              "MPI_Test");
    return ended != 0;
  }

  void in_pieces(const Region& region, Work& work, bool sums, const auto& start) {
    const std::size_t piece = sums ? std::min(max_count_, summed_piece) : max_count_;
    for (std::size_t first = 0; first < region.count; first += piece) {
      const std::size_t count = std::min(piece, region.count - first);
      enqueue(work, sums ? count * bytes_per_element(region) : 0,
              [start, data = address_in(region, first), count](MPI_Request* request) {
                start(data, static_cast<int>(count), request);
              });
    }
  }

  void start_broadcast(const Region& region, int root, Work& work) {
    in_pieces(region, work, false, [=, this](void* data, int count, MPI_Request* request) {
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
  std::deque<Call> queued_;
  std::deque<Call> summing_;  // those that count against `most_summed_bytes`
  std::size_t summing_bytes_ = 0;
  Ticket last_ticket_ = 0;
};

}  // namespace retape::detail
