#pragma once

#include <algorithm>
#include <cstddef>
#include <exception>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/dist/group/group.hpp"
#include "retape/dist/group/packet.hpp"

namespace retape::detail {

RETAPE_INLINE std::string current_exception_message() {
  try {
    throw;
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

RETAPE_INLINE Group::Group(std::unique_ptr<dist::Communicator> communicator)
    : communicator_(std::move(communicator)) {
  require(communicator_ != nullptr, "World", "the communicator is null");
}

RETAPE_INLINE void Group::refuse(const std::string& message) {
  ++failures_;
  throw dist::GroupError(message);
}

RETAPE_INLINE std::vector<std::string> Group::exchange(std::string_view call,
                                                       std::string_view payload) {
  require(!in_transfer_, call,
          "it cannot run inside an op's backward or replay, where ranks with different graphs "
          "would start it and their buckets in different orders");
  return exchange_headers(false, call, payload);
}

RETAPE_INLINE void Group::abort(std::string_view cause) const {
  communicator_->abort(join("rank ", rank(), ": ", cause));
  std::terminate();  // a virtual function's [[noreturn]] does not reach its callers
}

RETAPE_INLINE std::vector<std::string> Group::exchange_headers(bool failed, std::string_view call,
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

RETAPE_INLINE void Group::refuse_failures(const std::vector<Header>& headers) {
  const auto first = std::ranges::find(headers, true, &Header::failed);
  if (first == headers.end()) return;
  if (size() == 1) refuse(first->payload);
  const bool everywhere = std::ranges::all_of(headers, [&](const Header& header) {
    return header.failed && header.payload == first->payload;
  });
  refuse(everywhere ? join("every rank: ", first->payload)
                    : join("rank ", first - headers.begin(), ": ", first->payload));
}

RETAPE_INLINE std::vector<std::string> Group::gather(const std::string& packet,
                                                     std::string_view what) {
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

RETAPE_INLINE std::vector<std::string> Group::gather_parts(const std::string& own,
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

RETAPE_INLINE void require_agreement(Group& group, std::string_view who,
                                     const std::vector<std::string>& descriptions) {
  const std::vector<std::string> packets = group.exchange(who, pack(descriptions));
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

}  // namespace retape::detail
