// Gives optimizers and parameters the collectives that sharding needs, over a World.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/dist/sharding/rank_major.hpp"
#include "retape/dist/world.hpp"

namespace retape::detail {

class WorldRanks final : public Ranks {
 public:
  WorldRanks(const dist::World& world, std::size_t bucket_bytes)
      : world_(world),
        group_(&group_of(world)),
        bucket_bytes_(bucket_bytes),
        owned_(world.size()) {}

  int rank() const override { return group_->rank(); }
  int size() const override { return group_->size(); }

  void agree(std::string_view call, const std::vector<std::string>& descriptions) override {
    require_agreement(*group_, call, descriptions);
  }
  void sharing_failure(const std::function<void()>& work) override {
    group_->sharing_failure(work);
  }
  void transfer(const std::function<void()>& work) override { group_->transfer(work); }

  void sum(double* number, std::string_view device) override {
    transport().wait(transport().all_reduce({number, 1, dist::Communicator::Type::float64, device},
                                            dist::ReduceOp::sum),
                     "the norm of sharded gradients");
  }

  void broadcast(const Array& array, int root) override {
    transport().wait(transport().broadcast(bytes_of(array), root),
                     "the broadcast of updated weights");
  }

  std::function<void()> start_gather(std::vector<Array> arrays) override {
    const auto packed =
        std::make_shared<RankMajor>(std::move(arrays), rank(), size(), MemoryKind::optimizer);
    packed->pack_own_ranges();
    const Array& buffer = packed->buffer();
    return [this, packed,
            ticket = transport().all_gather(bytes_of(buffer),
                                            packed->counts(buffer.type->element_bytes))] {
      const Traced event("wait for weights", "communication");
      transport().wait(ticket, "the all-gather of updated weights");
      packed->unpack();
    };
  }

  std::size_t gather_bytes() const override { return bucket_bytes_; }

  int choose_owner(Index elements) override {
    const auto least = std::ranges::min_element(owned_);
    *least += elements;
    return static_cast<int>(least - owned_.begin());
  }

  std::shared_ptr<const Offer> offer(Offer offer) override {
    return group_->offer(std::move(offer));
  }
  void keep_until_next_collective(Offer offer) override {
    group_->keep_until_next_collective(std::move(offer));
  }
  Array request(const Offer& offer) override { return group_->request(offer); }

 private:
  dist::Communicator& transport() const { return group_->communicator(); }

  dist::World world_;  // keeps the group
  Group* group_;
  std::size_t bucket_bytes_;
  std::vector<Index> owned_;  // elements, by rank
};

}  // namespace retape::detail
