// The parameters and buffers that one DataParallel keeps equal on all ranks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "retape/core/pager.hpp"
#include "retape/dist/group/packet.hpp"
#include "retape/dist/group/region.hpp"
#include "retape/dist/world.hpp"
#include "retape/tensor/stale_list.hpp"

namespace retape::detail {

/// Ranks identify a parameter by its position in this list.
class Replicas {
 public:
  explicit Replicas(ParameterList parameters) : parameters_(std::move(parameters)) {
    require(!parameters_.empty(), "DataParallel", "the list of parameters is empty");
    for (std::size_t k = 0; k < size(); ++k) {
      require(!(*this)[k].replicated, "DataParallel", description(k),
              " belongs to another DataParallel");
      positions_.emplace(&(*this)[k], k);
    }
    for (std::size_t k = 0; k < size(); ++k) (*this)[k].replicated = true;
  }
  Replicas(const Replicas&) = delete;
  Replicas& operator=(const Replicas&) = delete;

  ~Replicas() {
    for (std::size_t k = 0; k < size(); ++k) {
      (*this)[k].replicated = false;
      (*this)[k].gradient.set_home({});
      if (Shard* shard = (*this)[k].active_shard()) shard->is_active = false;
    }
  }

  const ParameterList& list() const { return parameters_; }
  std::size_t size() const { return parameters_.size(); }
  ParameterState& operator[](std::size_t k) const { return state_of(parameters_[k]); }

  std::optional<std::size_t> position_of(const Leaf* leaf) const {
    const auto found = positions_.find(leaf);
    return found != positions_.end() ? std::optional(found->second) : std::nullopt;
  }

  /// A parameter's name, or its position if it has no name.
  std::string name(std::size_t k) const {
    return parameters_[k].name().empty() ? join('#', k) : parameters_[k].name();
  }

  std::string description(std::size_t k) const { return join("parameter '", name(k), "'"); }

  std::vector<bool> trainable() const {
    std::vector<bool> flags;
    for (const AnyParameter& parameter : parameters_) flags.push_back(parameter.requires_grad());
    return flags;
  }

  /// Describes, in words, everything about the list that must be the same on every rank.
  std::vector<std::string> descriptions() const {
    std::vector<std::string> lines;
    for (std::size_t k = 0; k < size(); ++k) {
      const ParameterState& state = (*this)[k];
      lines.push_back(join(description(k), " (", state.type(), ", ", state.shape,
                           state.trainable ? ")" : ", frozen)"));
    }
    for (const auto& [name, array] : Access::buffers(parameters_)) {
      lines.push_back(join("buffer '", name, "' (", *array->type, ", ", array->shape(), ")"));
    }
    return lines;
  }

  /// Gives each parameter its place among `ranks`, or none if that is null. `owner` names the
  /// DataParallel.
  void shard(const std::shared_ptr<Ranks>& ranks, bool cuts_gradients,
             const std::string& owner) const {
    for (std::size_t k = 0; k < size(); ++k) {
      ParameterState& state = (*this)[k];
      std::shared_ptr<Shard> shard;
      if (ranks) {
        shard = std::make_shared<Shard>(Shard{
            ranks, join(description(k), " (number ", k, " in ", owner, ')'),
            range_of_rank(state.shape.numel(), ranks->rank(), ranks->size()), cuts_gradients});
        const auto part = [&gradient = state.gradient,
                           cut = shard.get()]() -> std::optional<Offer::Part> {
          if (gradient.cut().get() != cut || gradient.share() != GradientSum::Share::whole)
            return std::nullopt;
          return Offer::Part{gradient.total()};
        };
        shard->gradient = ranks->offer(
            {"the gradient of " + shard->name, &state.gradient.type(), state.shape, {}, part});
      }
      const bool was_cut = state.master_is_cut();
      state.set_shard(std::move(shard));
      if (was_cut) state.cut_master();
    }
  }

  void broadcast_parameters(Group& group) const {
    if (group.size() == 1 &&
        Pager::active != nullptr) {  // streaming all weights would be for nothing
      return group.sharing_failure(
          [&] { require_current_values(parameters_, "DataParallel", /*whole_modules=*/false); });
    }
    const std::vector<ParameterState*> states = without_shared_narrow_weights(group);
    prepare_broadcast(group, states);
    const std::string_view what = "the broadcast of parameters";
    const auto has_sharded_master = [](const ParameterState* state) {
      return state->shard() && state->has_master();
    };
    group.transfer([&] {
      for (ParameterState* state : states) {
        if (has_sharded_master(state)) continue;
        const UsingBlocks writing(Writes::anything);
        state->begin_update();
        broadcast(group, state->value(), what);
        if (state->has_master()) broadcast(group, state->own_precise(), what);
      }
    });
    // No rank holds more than one of these masters whole.
    for (ParameterState* state : states | std::views::filter(has_sharded_master)) {
      Array master = group.sharing_failure([&] {
        return group.rank() == 0
                   ? state->precise()
                   : Array::allocate(state->precise_type(), state->shape, MemoryKind::parameter);
      });
      group.exchange(what);
      group.transfer([&] {
        const UsingBlocks writing(Writes::anything);
        broadcast(group, master, what);
        state->assign(master);
        state->cut_master();
      });
    }
  }

  void broadcast_buffers(Group& group) const {
    std::vector<BufferState*> states;
    for (const auto& [name, state] : Access::buffers(parameters_)) states.push_back(state.get());
    prepare_broadcast(group, states);
    group.transfer([&] {
      for (const auto& [name, array] : Access::buffers(parameters_)) {
        array->begin_update();
        broadcast(group, *array, "the broadcast of buffers");
        if (array->master.defined()) broadcast(group, array->master, "the broadcast of buffers");
      }
    });
  }

 private:
  /// Weights that every rank has loaded in the same narrow form need no broadcast, which would
  /// widen them. Returns all others.
  std::vector<ParameterState*> without_shared_narrow_weights(Group& group) const {
    std::vector<std::uint64_t> digests(size());  // 0 for a weight that is not narrow
    group.sharing_failure([&] {
      for (std::size_t k = 0; k < size(); ++k) {
        const UsingBlocks reading(Writes::nothing);
        const Array narrow = (*this)[k].narrow();
        if (!narrow.defined()) continue;
        digests[k] = narrow.type->digest(narrow.address(), narrow.storage->bytes()) +
                     static_cast<std::uint64_t>(narrow.type->element == element_name<bf16>());
      }
    });
    for (const std::string& packet : group.exchange("the narrow weights", pack(digests))) {
      const auto theirs = unpacked<std::vector<std::uint64_t>>(packet);
      for (std::size_t k = 0; k < size(); ++k)
        digests[k] = theirs[k] == digests[k] ? digests[k] : 0;
    }
    std::vector<ParameterState*> states;
    for (std::size_t k = 0; k < size(); ++k) {
      if (digests[k] == 0) states.push_back(&(*this)[k]);
    }
    return states;
  }

  /// A 16-bit value that does not train has a master only once it has been updated, which may have
  /// happened on some ranks alone. Every rank takes on rank 0's choice of masters.
  template <class State>
  void prepare_broadcast(Group& group, std::vector<State*> states) const {
    group.sharing_failure([&] {
      require_current_values(parameters_, "DataParallel", /*whole_modules=*/false);
      if constexpr (std::same_as<State, ParameterState>) {
        // These calls compute weights that were deferred.
        for (const State* state : states) state->shard() ? state->value() : state->own_precise();
      }
    });
    std::erase_if(states, [](const State* state) { return !state->is_16_bit(); });
    if (states.empty()) return;
    std::vector<bool> kept;
    for (const State* state : states) kept.push_back(state->has_lasting_master());
    kept = unpacked<std::vector<bool>>(group.exchange("the choice of masters", pack(kept)).front());
    group.sharing_failure([&] {
      for (std::size_t k = 0; k < states.size(); ++k) states[k]->set_lasting_master(kept[k]);
    });
  }

  static void broadcast(const Group& group, const Array& array, std::string_view what) {
    dist::Communicator& communicator = group.communicator();
    communicator.wait(communicator.broadcast(bytes_of(array), 0), what);
  }

  ParameterList parameters_;
  std::unordered_map<const Leaf*, std::size_t> positions_;
};

}  // namespace retape::detail
