// Finds out, after a time-out, which ranks the others are waiting for.
#pragma once

#include <chrono>
#include <thread>
#include <vector>

#include "retape/dist/mpi/api.hpp"

namespace retape::detail {

/// Sends an empty message to every rank. The ranks that are waiting in a collective answer, so the
/// stalled ranks are those that do not.
class MpiLivenessProbe {
 public:
  MpiLivenessProbe(MPI_Comm comm, int rank, int size) : comm_(comm), rank_(rank), size_(size) {}

  /// Answers the probes of other ranks. A rank calls this now and then while it waits.
  void answer() const {
    for (int caller = 0; receive(call_tag, caller);) send(answer_tag, caller);
  }

  std::vector<int> absent_ranks() const {
    std::vector<int> absent;
    for (int rank = 0; rank < size_; ++rank) {
      if (rank == rank_) continue;
      send(call_tag, rank);
      absent.push_back(rank);
    }
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(1);
    while (std::chrono::steady_clock::now() < end) {
      answer();
      for (int present = 0; receive(answer_tag, present);) std::erase(absent, present);
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return absent;
  }

 private:
  static constexpr int call_tag = 1;
  static constexpr int answer_tag = 2;

  // Errors are ignored here: the job is about to abort, and a broken link counts as absence.
  void send(int tag, int rank) const {
    MPI_Request request = MPI_REQUEST_NULL;
    if (MPI_Isend(nullptr, 0, MPI_BYTE, rank, tag, comm_, &request) == MPI_SUCCESS) {
      MPI_Request_free(&request);
    }
  }

  bool receive(int tag, int& sender) const {
    int found = 0;
    MPI_Status status;
    if (MPI_Iprobe(MPI_ANY_SOURCE, tag, comm_, &found, &status) != MPI_SUCCESS || found == 0) {
      return false;
    }
    sender = status.MPI_SOURCE;
    return MPI_Recv(nullptr, 0, MPI_BYTE, sender, tag, comm_, MPI_STATUS_IGNORE) == MPI_SUCCESS;
  }

  MPI_Comm comm_;
  int rank_;
  int size_;
};

}  // namespace retape::detail
