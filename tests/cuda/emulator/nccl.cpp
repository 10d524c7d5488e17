// NCCL for the processes of one machine, as late and as strict as its documentation allows. It
// never notices a dead rank. After `fail_next("NCCL transfer", status)`, the next collective hangs
// and the communicator has that asynchronous error.
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <thread>
#include <utility>

#include "entry.hpp"
#include "nccl_collective.hpp"
#include "nccl_exchange.hpp"

using namespace emulator::detail;
using Kind = Collective::Kind;

struct ncclComm : std::enable_shared_from_this<ncclComm> {
  ncclComm(const std::string& id, int own, int all)
      : name(id), rank(own), ranks(all), wire(id, own, all) {}

  std::string name;
  int splits = 0;
  int rank;
  int ranks;
  int device = current_device;
  Exchange wire;
  bool blocking = true;
  bool finalized = false;
  bool aborted = false;
  int unfinished = 0;
  cudaStream_t last_stream = nullptr;

  ncclResult_t state = ncclSuccess;
  /// While the state is ncclInProgress: gives the next state.
  std::function<ncclResult_t()> job;
  int polls = 0;
};

namespace {

/// Polls that a job in progress ignores.
constexpr int idle_polls = 1;

struct Library {
  std::map<ncclComm_t, std::shared_ptr<ncclComm>> comms;
  const char* last_warning = "";
  int ids = 0;
};

struct Group {
  int depth = 0;
  ncclComm_t comm = nullptr;
  std::vector<Collective> calls;
};

Library& library() { return immortal<Library>(); }

/// On the heap, since exit handlers run after the destructors of thread-local objects.
Group& open_group() {
  return immortal<std::map<std::thread::id, Group>>()[std::this_thread::get_id()];
}

ncclResult_t warn(ncclResult_t status, const char* reason) {
  library().last_warning = reason;
  report("NCCL", {status, reason});
  return status;
}

ncclComm& live(ncclComm_t comm) {
  require(library().comms.contains(comm), "no such communicator", ncclInvalidArgument);
  return *comm;
}

ncclComm& ready(ncclComm_t comm) {
  require(live(comm).state != ncclInProgress, "the previous call is still in progress",
          ncclInvalidArgument);
  require(comm->state == ncclSuccess, "the communicator has failed", comm->state);
  return *comm;
}

ncclResult_t poll(ncclComm& comm) {
  if (comm.state != ncclInProgress || ++comm.polls <= idle_polls) return comm.state;
  const ncclResult_t next = comm.job();
  if (comm.state == ncclInProgress) comm.state = next;  // unless an eager stream has failed it
  return comm.state;
}

/// The caller holds the lock, once.
ncclResult_t start(ncclComm& comm, std::function<ncclResult_t()> job) {
  comm.job = std::move(job);
  comm.state = ncclInProgress;
  comm.polls = 0;
  while (comm.blocking && poll(comm) == ncclInProgress) {
    mutex().unlock();
    std::this_thread::sleep_for(std::chrono::microseconds(100));
    mutex().lock();
  }
  return comm.state;
}

std::function<ncclResult_t()> meeting(ncclComm& comm) {
  return [&comm, posted = false]() mutable {
    if (!comm.wire.connect()) return ncclInProgress;
    if (!std::exchange(posted, true)) comm.wire.post(std::to_string(comm.device));
    const auto devices = comm.wire.collect();
    if (!devices) return ncclInProgress;
    comm.wire.unlink_own();
    const bool distinct = std::set(devices->begin(), devices->end()).size() == devices->size();
    return distinct ? ncclSuccess : warn(ncclInvalidUsage, "Duplicate GPU detected");
  };
}

/// After an error it never ends, and after an abort it ends with no result.
emulator::Work transfer(std::shared_ptr<ncclComm> comm, const Collective& call) {
  return [comm = std::move(comm), call, posted = false]() mutable {
    if (comm->aborted) return true;
    if (const int failure = emulator::take_failure("NCCL transfer")) {
      comm->state = warn(static_cast<ncclResult_t>(failure), "an injected fault");
    }
    if (comm->state != ncclSuccess && comm->state != ncclInProgress) return false;
    if (!std::exchange(posted, true)) comm->wire.post(call.message(comm->rank, comm->ranks));
    const auto messages = comm->wire.collect();
    if (!messages) return false;
    if (!call.finish(comm->rank, *messages)) {
      comm->state = warn(ncclInvalidUsage, "the ranks are at different collectives");
      return false;
    }
    --comm->unfinished;
    return true;
  };
}

ncclResult_t launch_group() {
  Group group = std::exchange(open_group(), {});
  if (group.calls.empty()) return ncclSuccess;
  ncclComm& comm = ready(group.comm);
  return start(comm, [&comm, calls = std::move(group.calls)] {
    for (const Collective& call : calls) {
      ++comm.unfinished;
      comm.last_stream = call.stream;
      if (emulator::enqueue(call.stream, transfer(comm.shared_from_this(), call)) != cudaSuccess) {
        return ncclUnhandledCudaError;
      }
    }
    return ncclSuccess;
  });
}

ncclResult_t submit(std::string_view function, ncclComm_t comm, const Collective& call) {
  return api_call(function, [&] {
    require(!ready(comm).finalized, "the communicator is finalised", ncclInvalidUsage);
    call.check(comm->rank, comm->ranks);
    Group& group = open_group();
    require(group.calls.empty() || group.comm == comm, "one communicator in a group is emulated",
            ncclInvalidUsage);
    group.comm = comm;
    group.calls.push_back(call);
    return group.depth > 0 ? ncclSuccess : launch_group();
  });
}

}  // namespace

ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  return api_call(__func__, [&] {
    const char* address = std::getenv("NCCL_COMM_ID");
    std::string name = address != nullptr
                           ? address
                           : std::to_string(getpid()) + '.' + std::to_string(++library().ids);
    require(address == nullptr || name.find(':') != std::string::npos,
            "NCCL_COMM_ID must be host:port", ncclInvalidArgument);
    std::ranges::replace(name, '/', '_');
    *id = {};
    name.copy(id->internal, sizeof id->internal - 1);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* handle, int ranks, ncclUniqueId id, int rank,
                                    ncclConfig_t* config) {
  return api_call(__func__, [&] {
    const ncclConfig_t defaults = NCCL_CONFIG_INITIALIZER;
    require(config == nullptr || config->magic == defaults.magic,
            "the config lacks NCCL_CONFIG_INITIALIZER", ncclInvalidArgument);
    require(rank >= 0 && rank < ranks, "there is no such rank", ncclInvalidArgument);
    require(id.internal[0] != 0 && id.internal[sizeof id.internal - 1] == 0,
            "the id is not from ncclGetUniqueId", ncclInvalidArgument);
    const auto comm = std::make_shared<ncclComm>(id.internal, rank, ranks);
    comm->blocking = config == nullptr || config->blocking != 0;
    library().comms[*handle = comm.get()] = comm;
    return start(*comm, meeting(*comm));
  });
}

/// Only a split into one group, in the parent's order, is emulated. The handle is written late.
ncclResult_t ncclCommSplit(ncclComm_t parent, int color, int key, ncclComm_t* handle,
                           ncclConfig_t* config) {
  return api_call(__func__, [&] {
    require(color == 0 && key == ready(parent).rank, "the split is not emulated",
            ncclInvalidArgument);
    const auto comm = std::make_shared<ncclComm>(
        parent->name + '+' + std::to_string(++parent->splits), parent->rank, parent->ranks);
    comm->blocking = config != nullptr ? config->blocking != 0 : parent->blocking;
    *handle = nullptr;
    return start(*parent, [comm, handle, meet = meeting(*comm)] {
      const ncclResult_t status = meet();
      if (status == ncclSuccess) library().comms[*handle = comm.get()] = comm;
      return status;
    });
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* state) {
  return api_call(__func__, [&] {
    *state = poll(live(comm));
    return ncclSuccess;
  });
}

ncclResult_t ncclCommFinalize(ncclComm_t comm) {
  return api_call(__func__, [&] {
    require(!std::exchange(ready(comm).finalized, true), "it is finalised already",
            ncclInvalidArgument);
    return start(*comm, [comm] {
      if (comm->unfinished > 0) cudaStreamQuery(comm->last_stream);
      return comm->unfinished > 0 ? ncclInProgress : ncclSuccess;
    });
  });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm) {
  return api_call(__func__, [&] {
    require(ready(comm).finalized, "ncclCommFinalize must come first", ncclInvalidUsage);
    library().comms.erase(comm);
    return ncclSuccess;
  });
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return api_call(__func__, [&] {
    live(comm).aborted = true;
    std::fputs("CUDA emulator: ncclCommAbort was called\n", stderr);
    library().comms.erase(comm);
    return ncclSuccess;
  });
}

ncclResult_t ncclGroupStart() {
  return api_call(__func__, [] {
    ++open_group().depth;
    return ncclSuccess;
  });
}

ncclResult_t ncclGroupEnd() {
  return api_call(__func__, [] {
    require(open_group().depth > 0, "no group is open", ncclInvalidUsage);
    return --open_group().depth > 0 ? ncclSuccess : launch_group();
  });
}

ncclResult_t ncclAllReduce(const void* send, void* receive, std::size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  return submit(__func__, comm, {Kind::all_reduce, send, receive, count, type, stream, op});
}

ncclResult_t ncclAllGather(const void* send, void* receive, std::size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t stream) {
  return submit(__func__, comm, {Kind::all_gather, send, receive, count, type, stream});
}

ncclResult_t ncclReduceScatter(const void* send, void* receive, std::size_t count,
                               ncclDataType_t type, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
  return submit(__func__, comm, {Kind::reduce_scatter, send, receive, count, type, stream, op});
}

ncclResult_t ncclBroadcast(const void* send, void* receive, std::size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t stream) {
  return submit(__func__, comm,
                {Kind::broadcast, send, receive, count, type, stream, ncclSum, root});
}

ncclResult_t ncclReduce(const void* send, void* receive, std::size_t count, ncclDataType_t type,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
  return submit(__func__, comm, {Kind::reduce, send, receive, count, type, stream, op, root});
}

const char* ncclGetErrorString(ncclResult_t status) {
  static constexpr const char* texts[] = {
      "no error",         "unhandled cuda error", "unhandled system error", "internal error",
      "invalid argument", "invalid usage",        "remote error",           "in progress"};
  return status >= 0 && status < ncclNumResults ? texts[status] : "unknown result code";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) {
  const std::scoped_lock lock(mutex());
  return library().last_warning;
}
