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
#include "retape/dist/mpi/roll_call.hpp"
#include "retape/dist/process/deadline.hpp"

namespace retape::detail {

class MpiCommunicator final : public dist::Communicator {
 public:
  /// It works on a duplicate of `comm`, which MPI_Finalize frees. MPI counts in an int, so a region
  /// of more than `max_count` elements travels in pieces.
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
    Flight& flight = open(region);
    in_pieces(region, flight, [&](void* data, int count, MPI_Request* request) {
      check_mpi(MPI_Iallreduce(MPI_IN_PLACE, data, count, type_of(region), mpi_op, comm_, request),
                "MPI_Iallreduce");
    });
    return last_ticket_;
  }

  Ticket all_gather(const Region& region, std::span<const std::size_t> counts) override {
    check_counts(region, counts, size_);
    const std::vector<Region> parts = parts_of(region, counts);
    Flight& flight = open(region);
    if (region.count > max_count_ || region.count == 0) {
      for (int root = 0; root < size_; ++root) start_broadcast(parts[root], root, flight);
      return last_ticket_;
    }
    flight.counts.assign(counts.begin(), counts.end());
    std::exclusive_scan(flight.counts.begin(), flight.counts.end(),
                        std::back_inserter(flight.offsets), 0);
    check_mpi(MPI_Iallgatherv(MPI_IN_PLACE, 0, type_of(region), region.data, flight.counts.data(),
                              flight.offsets.data(), type_of(region), comm_,
                              &flight.requests.emplace_back()),
              "MPI_Iallgatherv");
    return last_ticket_;
  }

  /// MPI's own would put the sum at the start of the region, not in the rank's part.
  Ticket reduce_scatter(const Region& region, std::span<const std::size_t> counts) override {
    check_counts(region, counts, size_);
    const std::vector<Region> parts = parts_of(region, counts);
    Flight& flight = open(region);
    for (int root = 0; root < size_; ++root) {
      in_pieces(parts[root], flight, [&](void* data, int count, MPI_Request* request) {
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
    const auto flight = flights_.find(ticket);
    if (flight == flights_.end()) return true;
    std::vector<MPI_Request>& requests = flight->second.requests;
    int ended = 0;
    check_mpi(MPI_Testall(static_cast<int>(requests.size()), requests.data(), &ended,
                          MPI_STATUSES_IGNORE),
              "MPI_Testall");
    if (ended != 0) flights_.erase(flight);
    return ended != 0;
  }

  void wait(Ticket ticket, std::string_view what) override {
    using namespace std::chrono_literals;
    const auto start = std::chrono::steady_clock::now();
    while (!test(ticket)) {
      const dist::Seconds waited = std::chrono::steady_clock::now() - start;
      if (waited > timeout_) give_up(what);
      if (waited < 250ms) {
        std::this_thread::yield();  // the rank that is awaited may need this core
      } else {
        MpiRollCall(comm_, rank_, size_).answer();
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
  /// MPI reads the counts and offsets until the collective has ended.
  struct Flight {
    std::vector<MPI_Request> requests;
    std::vector<int> counts;
    std::vector<int> offsets;
  };

  static MPI_Datatype type_of(const Region& region) {
    return std::array{MPI_BYTE, MPI_INT64_T, MPI_FLOAT,
                      MPI_DOUBLE}[static_cast<std::size_t>(region.type)];
  }

  Flight& open(const Region& region) {
    require(region.device == Cpu::name, "mpi_world", "it moves host memory, not that of ",
            region.device);
    require_mpi_thread();
    return flights_[++last_ticket_];
  }

  void in_pieces(const Region& region, Flight& flight, const auto& start) const {
    for (std::size_t first = 0; first < region.count; first += max_count_) {
      start(address_in(region, first), static_cast<int>(std::min(max_count_, region.count - first)),
            &flight.requests.emplace_back());
    }
  }

  void start_broadcast(const Region& region, int root, Flight& flight) const {
    in_pieces(region, flight, [&](void* data, int count, MPI_Request* request) {
      check_mpi(MPI_Ibcast(data, count, type_of(region), root, comm_, request), "MPI_Ibcast");
    });
  }

  [[noreturn]] void give_up(std::string_view what) {
    std::string absent;
    for (const int rank : MpiRollCall(comm_, rank_, size_).absent_ranks()) {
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
  std::map<Ticket, Flight> flights_;
  Ticket last_ticket_ = 0;
};

}  // namespace retape::detail
