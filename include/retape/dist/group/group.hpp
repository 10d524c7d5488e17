// Every collective opens with a header of one size, whatever it is. So ranks that fail or disagree
// meet in a header and throw together, where a bare collective would hang or mix up their bytes.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/dist/communicator.hpp"
#include "retape/dist/group/packet.hpp"

namespace retape {

namespace detail {
class Group;
}  // namespace detail

namespace dist {
/// An Error that every rank throws at once, with the same message. It abandons the steps
/// under way, and the gathers whose backward has not run.
class GroupError : public Error {
  friend detail::Group;
  explicit GroupError(const std::string& message) : Error(message) {}
};
}  // namespace dist

namespace detail {

/// Only inside a catch block.
inline std::string current_exception_message() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

class Group {
 public:
  explicit Group(std::unique_ptr<dist::Communicator> communicator)
      : communicator_(std::move(communicator)) {
    require(communicator_ != nullptr, "World", "the communicator is null");
  }

  dist::Communicator& communicator() const { return *communicator_; }
  int rank() const { return communicator_->rank(); }
  int size() const { return communicator_->size(); }
  bool in_transfer() const { return in_transfer_; }
  /// The GroupErrors so far: as many on every rank.
  std::uint64_t failures() const { return failures_; }

  /// For what every rank has learnt from the same header.
  [[noreturn]] void refuse(const std::string& message) {
    ++failures_;
    throw dist::GroupError(message);
  }

  /// Every rank's payload. Throws on all ranks if one has failed, or is at another `call`.
  std::vector<std::string> exchange(std::string_view call, std::string_view payload = {}) {
    require(!in_transfer_, call,
            "it cannot run inside an op's backward or replay, where ranks with different graphs "
            "would start it and their buckets in different orders");
    return exchange_headers(false, call, payload);
  }

  /// The header of a collective that has its place in every rank's schedule.
  void meet_as_scheduled(std::string_view call) { exchange_headers(false, call, {}); }

  /// Runs work that may fail on this rank alone. If it does, the other ranks throw from their next
  /// header.
  template <class Work>
  decltype(auto) sharing_failure(Work&& work) {
    try {
      return std::forward<Work>(work)();
    } catch (const dist::GroupError&) {
      throw;
    } catch (...) {
      if (!in_transfer_)
        exchange_headers(true, "the report of an error", current_exception_message());
      throw;
    }
  }

  /// Runs what a header has committed all ranks to. They could not learn of a failure in it, so one
  /// aborts.
  template <class Work>
  void transfer(const Work& work) {
    const ScopedValue transferring(in_transfer_, true);
    try {
      work();
    } catch (const dist::GroupError&) {
      throw;
    } catch (...) {
      if (size() > 1) abort(current_exception_message());
      throw;
    }
  }

  [[noreturn]] void abort(std::string_view cause) const {
    communicator_->abort(join("rank ", rank(), ": ", cause));
    std::terminate();  // a virtual function's [[noreturn]] does not reach its callers
  }

 private:
  static constexpr std::size_t header_bytes = 1024;

  struct Header {
    bool failed = false;
    std::string call;
    std::string payload;  ///< after a failure, its cause
  };

  std::vector<std::string> exchange_headers(bool failed, std::string_view call,
                                            std::string_view payload) {
    const Traced event("header", "communication");
    std::vector<Header> headers;
    transfer([&] {
      for (const std::string& packet : gather(pack(failed, call, payload), call)) {
        Header& header = headers.emplace_back();
        unpack(packet, header.failed, header.call, header.payload);
      }
    });
    refuse_failures(headers);
    std::vector<std::string> payloads;
    for (Header& header : headers) {
      if (header.call != headers.front().call) {
        refuse(join("rank ", payloads.size(), " is at ", header.call, ", but rank 0 is at ",
                    headers.front().call, "; all ranks must make the same collective calls"));
      }
      payloads.push_back(std::move(header.payload));
    }
    return payloads;
  }

  void refuse_failures(const std::vector<Header>& headers) {
    const auto first = std::ranges::find(headers, true, &Header::failed);
    if (first == headers.end()) return;
    if (size() == 1) refuse(first->payload);
    const bool everywhere = std::ranges::all_of(headers, [&](const Header& header) {
      return header.failed && header.payload == first->payload;
    });
    refuse(everywhere ? join("every rank: ", first->payload)
                      : join("rank ", first - headers.begin(), ": ", first->payload));
  }

  /// What does not fit into the fixed header follows in a second round.
  std::vector<std::string> gather(const std::string& packet, std::string_view what) {
    std::string own = pack(packet);
    own.resize(std::max(own.size(), header_bytes));
    std::vector<std::size_t> counts(size(), header_bytes);
    std::vector<std::string> parts = gather_parts(own.substr(0, header_bytes), counts, what);

    for (std::size_t r = 0; r < parts.size(); ++r) {
      const std::size_t whole = sizeof(std::size_t) + unpacked<std::size_t>(parts[r]);
      counts[r] = std::max(whole, header_bytes) - header_bytes;
    }
    if (std::ranges::max(counts) > 0) {
      const std::vector<std::string> rest = gather_parts(own.substr(header_bytes), counts, what);
      for (std::size_t r = 0; r < parts.size(); ++r) parts[r] += rest[r];
    }
    for (std::string& part : parts) part = unpacked<std::string>(part);
    return parts;
  }

  std::vector<std::string> gather_parts(const std::string& own,
                                        const std::vector<std::size_t>& counts,
                                        std::string_view what) {
    std::string all(std::reduce(counts.begin(), counts.end()), '\0');
    all.replace(std::reduce(counts.begin(), counts.begin() + rank()), own.size(), own);
    communicator_->wait(communicator_->all_gather({all.data(), all.size()}, counts), what);
    std::string_view rest = all;
    std::vector<std::string> parts;
    for (const std::size_t count : counts) parts.emplace_back(take_bytes(rest, count));
    return parts;
  }

  std::unique_ptr<dist::Communicator> communicator_;
  bool in_transfer_ = false;
  std::uint64_t failures_ = 0;
};

/// Throws on all ranks unless they state the same facts, and names the first that differs.
inline void require_agreement(Group& group, std::string_view who,
                              const std::vector<std::string>& facts) {
  const std::vector<std::string> packets = group.exchange(who, pack(facts));
  const auto expected = unpacked<std::vector<std::string>>(packets.front());
  for (std::size_t rank = 1; rank < packets.size(); ++rank) {
    if (packets[rank] == packets.front()) continue;
    const auto stated = unpacked<std::vector<std::string>>(packets[rank]);
    const auto [theirs, ours] = std::ranges::mismatch(stated, expected);
    group.refuse(join(who, ": rank ", rank, " has ",
                      theirs == stated.end() ? "nothing more" : *theirs, " where rank 0 has ",
                      ours == expected.end() ? "nothing more" : *ours));
  }
}

}  // namespace detail
}  // namespace retape
