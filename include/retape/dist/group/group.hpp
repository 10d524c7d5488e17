// The protocol around every collective. Ranks first exchange a header of a fixed size, which names
// the call and carries any error. So ranks that fail or disagree all throw the same exception,
// where a bare collective would hang or mix up their bytes.
//
// A header may also be a request for a sharded array. All ranks then gather that array, and those
// that were at another call send their header again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/autograd/grad_mode.hpp"
#include "retape/core/shard.hpp"
#include "retape/dist/communicator.hpp"
#include "retape/dist/group_error.hpp"

namespace retape::detail {

/// The message of the exception that is being handled. Call it only inside a catch block.
std::string current_exception_message();

class Group {
 public:
  explicit Group(std::unique_ptr<dist::Communicator> communicator);

  dist::Communicator& communicator() const { return *communicator_; }
  int rank() const { return communicator_->rank(); }
  int size() const { return communicator_->size(); }
  bool in_transfer() const { return in_transfer_; }
  /// The number of GroupErrors so far, which is the same on every rank.
  std::uint64_t failures() const { return failures_; }

  /// Throws a GroupError. Every rank must call it, for a fault that all have seen in one header.
  [[noreturn]] void refuse(const std::string& message);

  /// Exchanges headers, and returns every rank's payload. It throws on all ranks if one rank has
  /// failed, or is at another `call`.
  std::vector<std::string> exchange(std::string_view call, std::string_view payload = {});

  /// Exchanges the header of a collective inside a backward pass. Unlike `exchange`, this may run
  /// during a transfer, because every rank's schedule has the collective at the same place.
  void exchange_scheduled_header(std::string_view call) {
    exchange_headers({Header::call, std::string(call), {}});
  }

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
        exchange_headers({Header::failure, "the report of an error", current_exception_message()});
      throw;
    }
  }

  /// Runs the traffic that all ranks have agreed on in a header. The other ranks could not learn of
  /// a failure during that traffic, so a failure aborts the job.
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

  [[noreturn]] void abort(std::string_view cause) const;

  /// core/shard.hpp describes these three.
  std::shared_ptr<const Offer> offer(Offer offer);
  void keep_until_next_collective(Offer offer);
  Array request(const Offer& offer);

 private:
  static constexpr std::size_t header_bytes = 1024;

  struct Header {
    enum Kind : std::uint8_t { call, failure, request };

    Kind kind = call;
    std::string name;     ///< of the call, or of the array
    std::string payload;  ///< after a failure, its cause
  };

  void require_no_transfer(std::string_view call) const;

  /// Returns every rank's header, or throws if one is a failure.
  std::vector<Header> gather_headers(const Header& own);

  std::vector<std::string> exchange_headers(const Header& own);

  /// Gathers the array that has this key.
  Array serve(const std::string& key);

  void refuse_failures(const std::vector<Header>& headers);

  /// Returns every rank's packet. Bytes beyond the header's fixed size follow in a second round.
  std::vector<std::string> gather(const std::string& packet, std::string_view what);

  std::vector<std::string> gather_parts(const std::string& own,
                                        const std::vector<std::size_t>& counts,
                                        std::string_view what);

  std::unique_ptr<dist::Communicator> communicator_;
  std::map<std::string, std::weak_ptr<const Offer>> offers_;
  std::vector<std::shared_ptr<const Offer>> kept_offers_;
  bool in_transfer_ = false;
  std::uint64_t failures_ = 0;
};

/// Throws on all ranks unless they pass the same descriptions, and names the first that differs.
void require_agreement(Group& group, std::string_view who,
                       const std::vector<std::string>& descriptions);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/dist/group/group.ipp"
#endif
