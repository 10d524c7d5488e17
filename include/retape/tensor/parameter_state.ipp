#pragma once

#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "retape/autograd/tape/record.hpp"
#include "retape/core/pager.hpp"
#include "retape/tensor/parameter_state.hpp"

namespace retape::detail {

RETAPE_INLINE ParameterState::ParameterState(const ArrayType& value_type, const Shape& sizes,
                                             const GradientKernels& gradient_table)
    : Leaf(value_type, sizes), ParameterWeights(value_type, sizes), kernels(&gradient_table) {
  unlisted = true;
  upkeep = &upkeep_of;
  set_trainable(true);
}

RETAPE_INLINE ParameterState::ParameterState(const Array& initial,
                                             const GradientKernels& gradient_table)
    : ParameterState(*initial.type, initial.shape(), gradient_table) {
  overwrite(initial);
}

RETAPE_INLINE void ParameterState::set_trainable(bool enabled) {
  if (enabled != trainable) refuse_inside_hook("requires_grad_");
  trainable = enabled;
  if (!enabled) {
    gradient.drop();
    if (!keeps_master) drop_master();
  } else {
    ensure_master();
  }
}

RETAPE_INLINE void ParameterState::keep_master() {
  ensure_master();
  if (has_master() && !shard()) own_precise();
  keeps_master = true;
}

RETAPE_INLINE void ParameterState::set_lasting_master(bool lasting) {
  if (lasting) return keep_master();
  keeps_master = false;
  if (!trainable) drop_master();
}

RETAPE_INLINE void ParameterState::begin_update() {
  make_writable();
  note_new_value();
}

RETAPE_INLINE void ParameterState::assign(const Array& source) {
  overwrite(source);
  note_assignment();
}

RETAPE_INLINE void ParameterState::assign_later(WeightSource value, WeightSource master) {
  defer(std::move(value), std::move(master));
  if (keeps_master && !shard()) own_precise();
  note_assignment();
}

RETAPE_INLINE void ParameterState::assign_narrow(const ArrayType& stored,
                                                 const WeightSource& read) {
  defer_widening(stored, read);
  note_assignment();
}

RETAPE_INLINE void ParameterState::initialize(const WeightSource& source) {
  if (is_16_bit()) refuse_rounded_update();
  assign_later(source, source);
}

RETAPE_INLINE void ParameterState::assign_by_operator(const Array& source) {
  require_complete_gradient("Parameter");
  const bool in_use = gradient.defined() || keeps_master || !trainable || !unlisted;
  if (source.type->wide != nullptr && in_use) {
    fail("Parameter", "assigning a 16-bit tensor to ", description(),
         " would round small updates away; use add_ or lerp_ for an update, or copy_ to set it");
  }
  assign(source);
  if (gradient.defined()) gradient.add_flaw(GradientSum::Flaw::spent);
}

RETAPE_INLINE void ParameterState::note_update_by_hand() const {
  if (!accounted_for) return;
  const auto peer = std::static_pointer_cast<ParameterState>(unlisted_peer.lock());
  if (peer && peer->unlisted && !peer->accounted_for && peer->gradient.defined()) {
    peer->gradient.add_flaw(GradientSum::Flaw::ignored);
  }
}

RETAPE_INLINE void ParameterState::note_widened(const Array& result) {
  if (gradient.defined()) widened_ = result.storage;
}

RETAPE_INLINE void ParameterState::refuse_rounded_update() const {
  if (widened_.expired() || !gradient.defined()) return;
  fail("copy_", "cast<float> of ", description(),
       " is its rounded value, so copying an update of that back would round small updates "
       "away; use add_ or lerp_, or call zero_grad() first to set it");
}

RETAPE_INLINE Upkeep ParameterState::upkeep_of(const Leaf& leaf) {
  const auto& state = static_cast<const ParameterState&>(leaf);
  const auto [value, master] = state.blocks();
  for (const Storage* block : {value, master}) {
    if (block != nullptr && block->page() != nullptr) block->page()->trains = true;
  }
  const Shard* const shard = state.active_shard();
  const auto ranks = static_cast<std::size_t>(shard != nullptr ? shard->ranks->size() : 1);
  const std::size_t wide =
      static_cast<std::size_t>(state.shape.numel()) * state.gradient.type().element_bytes;
  const std::size_t master_bytes = state.has_master() ? wide / ranks : 0;
  const Upkeep upkeep{.missing_master = master == nullptr ? master_bytes : 0,
                      .gradient = shard != nullptr && shard->cuts_gradient ? wide / ranks : wide,
                      .state = state.state_bytes / ranks};
  const Array& home = state.gradient.home();
  // A rule that is written with ops has its results and a few temporaries beside its inputs.
  const std::size_t working =
      state.is_updated_whole ? 2 * state.state_bytes + 5 * wide : upkeep.state + master_bytes;
  return {upkeep.missing_master, upkeep.gradient, upkeep.state,
          (value != nullptr ? value->bytes() : 0) +
              (home.defined() ? home.storage->bytes() : upkeep.gradient) + working};
}

RETAPE_INLINE void ParameterState::note_new_value() {
  ++version;
  missed_by_load.clear();
  widened_.reset();
}

RETAPE_INLINE void ParameterState::note_assignment() {
  note_new_value();
  if (!gradient.defined()) return;
  unlisted = false;
  note_update_by_hand();
}

inline std::mutex unread_masters_mutex;
inline std::vector<std::weak_ptr<ParameterState>> unread_masters;

/// A master that cannot be read stays in the list, so training is refused until that is mended.
RETAPE_INLINE void read_unread_masters() {
  const std::lock_guard lock(unread_masters_mutex);
  for (const std::weak_ptr<ParameterState>& each : unread_masters) {
    if (const auto state = each.lock()) state->compute_deferred_master();
  }
  unread_masters.clear();
  before_training = nullptr;
}

RETAPE_INLINE void read_master_before_training(const std::shared_ptr<ParameterState>& state) {
  if (!state->master_is_deferred()) return;
  state->loaded_lazily = true;
  const std::lock_guard lock(unread_masters_mutex);
  std::erase_if(unread_masters, [&](const std::weak_ptr<ParameterState>& each) {
    return each.expired() || each.lock() == state;
  });
  unread_masters.emplace_back(state);
  before_training = &read_unread_masters;
}

inline const Variable* substitute_for(const ParameterState& state) {
  return substitutes != nullptr ? (*substitutes)(state) : nullptr;
}

RETAPE_INLINE Variable read_parameter(const std::shared_ptr<ParameterState>& state) {
  if (!state) return {};
  safe_point();
  state->require_loaded();
  current_origin() = {state->name, true};
  if (const Variable* const other = substitute_for(*state)) return *other;
  if (!state->trainable) return {state->value(), {}, {}};
  return {state->value(), {.node = state, .version = state->version}, {}};
}

RETAPE_INLINE Variable read_weight(const std::shared_ptr<ParameterState>& state) {
  Array narrow = state && !(state->trainable && grad_enabled) ? state->narrow() : Array{};
  if (!narrow.defined() || substitute_for(*state) != nullptr) return read_parameter(state);
  state->require_loaded();
  current_origin() = {state->name, true};
  return {std::move(narrow), {}, {}};
}

}  // namespace retape::detail
