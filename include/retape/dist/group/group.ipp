#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <exception>
#include <memory>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/core/block_use.hpp"
#include "retape/dist/group/group.hpp"
#include "retape/dist/group/packet.hpp"
#include "retape/dist/group/region.hpp"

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

RETAPE_INLINE void Group::require_no_transfer(std::string_view call) const {
  require(!in_transfer_, call,
          "it cannot run inside an op's backward or replay, where ranks with different graphs "
          "would start it and their buckets in different orders");
}

RETAPE_INLINE std::vector<std::string> Group::exchange(std::string_view call,
                                                       std::string_view payload) {
  require_no_transfer(call);
  return exchange_headers({Header::call, std::string(call), std::string(payload)});
}

RETAPE_INLINE void Group::abort(std::string_view cause) const {
  communicator_->abort(join("rank ", rank(), ": ", cause));
  std::terminate();  // a virtual function's [[noreturn]] does not reach its callers
}

RETAPE_INLINE std::vector<Group::Header> Group::gather_headers(const Header& own) {
  const Traced event("header", "communication");
  std::vector<Header> headers;
  transfer([&] {
    for (const std::string& packet : gather(pack(own.kind, own.name, own.payload), own.name)) {
      Header& header = headers.emplace_back();
      unpack(packet, header.kind, header.name, header.payload);
    }
  });
  refuse_failures(headers);
  return headers;
}

RETAPE_INLINE std::vector<std::string> Group::exchange_headers(const Header& own) {
  std::vector<Header> headers = gather_headers(own);
  for (;; headers = gather_headers(own)) {
    const auto request = std::ranges::find(headers, Header::request, &Header::kind);
    if (request == headers.end()) break;
    serve(request->name);
  }
  kept_offers_.clear();
  std::vector<std::string> payloads;
  for (Header& header : headers) {
    if (header.name != headers.front().name) {
      refuse(join("rank ", payloads.size(), " is at ", header.name, ", but rank 0 is at ",
                  headers.front().name, "; all ranks must make the same collective calls"));
    }
    payloads.push_back(std::move(header.payload));
  }
  return payloads;
}

RETAPE_INLINE std::shared_ptr<const Offer> Group::offer(Offer offer) {
  // Dropping the offers that have ended each time their number has doubled costs little.
  if (std::has_single_bit(offers_.size())) {
    std::erase_if(offers_, [](const auto& each) { return each.second.expired(); });
  }
  auto shared = std::make_shared<const Offer>(std::move(offer));
  offers_[shared->key] = shared;
  return shared;
}

RETAPE_INLINE void Group::keep_until_next_collective(Offer offer) {
  kept_offers_.push_back(this->offer(std::move(offer)));
}

RETAPE_INLINE Array Group::request(const Offer& offer) {
  require_no_transfer("reading " + offer.key);
  for (;;) {
    const std::vector<Header> headers = gather_headers({Header::request, offer.key, {}});
    const std::string& first = std::ranges::find(headers, Header::request, &Header::kind)->name;
    Array whole = serve(first);
    if (first == offer.key) return whole;
  }
}

RETAPE_INLINE Array Group::serve(const std::string& key) {
  const UsingBlocks reading(Writes::nothing);
  const std::shared_ptr<const Offer> offer = offers_[key].lock();
  Array whole;
  std::uint64_t revision = 0;
  std::string failure;
  try {
    const std::optional<Offer::Part> part = offer ? offer->part() : std::nullopt;
    if (!part) throw Error("this rank no longer has its part; read it before any rank clears it");
    revision = part->revision;
    whole = Array::allocate(*offer->type, offer->shape, MemoryKind::optimizer);
    if (!offer->owner) {
      part->elements.copy_to(range_of_rank(offer->shape.numel(), rank(), size()).of(whole));
    } else if (*offer->owner == rank()) {
      part->elements.copy_to(whole);
    }
  } catch (...) {
    failure = join("another rank reads ", key, ", which is sharded: ", current_exception_message());
  }
  for (const Header& header : gather_headers({failure.empty() ? Header::call : Header::failure, key,
                                              failure.empty() ? pack(revision) : failure})) {
    if (header.payload == pack(revision)) continue;
    refuse(join(key, " is sharded, and is read after only some ranks have set it"));
  }
  transfer([&] {
    communicator_->wait(
        offer->owner ? communicator_->broadcast(bytes_of(whole), *offer->owner)
                     : communicator_->all_gather(
                           bytes_of(whole), range_counts(whole, size(), whole.type->element_bytes)),
        key);
  });
  return whole;
}

RETAPE_INLINE void Group::refuse_failures(const std::vector<Header>& headers) {
  const auto first = std::ranges::find(headers, Header::failure, &Header::kind);
  if (first == headers.end()) return;
  if (size() == 1) refuse(first->payload);
  const bool everywhere = std::ranges::all_of(headers, [&](const Header& header) {
    return header.kind == Header::failure && header.payload == first->payload;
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
