#pragma once

#include <cxxabi.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "retape/nn/coverage.hpp"

namespace retape::detail {

template <class Use>
void Coverage::for_each_suspect(const Use& use) const {
  if (!suspects_ || unnamed_words_.empty()) return;
  LiveMembers& live = LiveMembers::all();
  const std::lock_guard lock(live.mutex);
  if (live.by_address.empty()) return;
  const auto pointer = std::ranges::find_if(unnamed_words_, [&](const UnnamedWord& word) {
    return word.value % alignof(void*) == 0 && word.value >= live.by_address.begin()->first / 2 &&
           word.value / 2 <= live.by_address.rbegin()->first;
  });
  if (pointer == unnamed_words_.end()) return;
  for (const auto& [address, entry] : live.by_address) {
    if (entry.creator == std::this_thread::get_id()) use(*entry.member, *pointer->module);
  }
}

RETAPE_INLINE void Coverage::reach(Membership& state) {
  if (states_.empty()) first_state_ = &state;
  states_.insert(&state);
}

RETAPE_INLINE void Coverage::reach(LiveMember& dropout) { dropouts_.insert(&dropout); }

RETAPE_INLINE void Coverage::excuse(Extent field) { excused_.push_back(field); }

RETAPE_INLINE void Coverage::add_owned(const std::type_info& type, const std::string& path,
                                       Extent bytes) {
  modules_.push_back({&type, path, bytes});
}

RETAPE_INLINE void Coverage::add_module(const std::type_info& type, const std::string& path,
                                        Extent bytes, std::vector<Extent> named) {
  modules_.push_back({&type, path, bytes});
  note_unnamed_words(type, bytes, std::move(named));
}

RETAPE_INLINE void Coverage::finish() const {
  LiveMembers& live = LiveMembers::all();
  const std::lock_guard lock(live.mutex);
  for (const Module& module : modules_) {
    for (auto entry = live.by_address.lower_bound(module.bytes.begin);
         entry != live.by_address.end() && module.bytes.contains(entry->first); ++entry) {
      check(*entry->second.member, module);
    }
  }
}

RETAPE_INLINE void Coverage::vouch() const {
  for (Membership* state : states_) state->account_for();
  const std::lock_guard lock(LiveMembers::all().mutex);
  note_dropouts();
}

RETAPE_INLINE void Coverage::note_mode(bool training) const {
  vouch();
  for_each_suspect([&](LiveMember& member, const std::type_info& type) {
    if (member.kind() != LiveMember::Kind::dropout || member.visited) return;
    const void*& cause = member.missed_by_eval;
    if (training) {
      if (cause == &type || std::ranges::count(states_, cause) > 0) cause = nullptr;
    } else if (cause == nullptr) {
      cause = first_state_ != nullptr ? static_cast<const void*>(first_state_) : &type;
    }
  });
}

RETAPE_INLINE void Coverage::note_load(const std::map<std::string, Shape>& unexpected) const {
  vouch();
  if (unexpected.empty()) return;
  for_each_suspect([&](const LiveMember& member, const std::type_info& type) {
    const Held held = held_by(member);
    if (held.state == nullptr || held.state->accounted_for) return;
    for (const auto& [name, shape] : unexpected) {
      if (shape != *held.shape) continue;
      held.state->missed_by_load =
          join(held.description(), " is used, but was never loaded, while the file's '", name,
               "' found no place in ", name_of(type),
               "; name it in `visit`. If it belongs to another module, call nn::parameters on "
               "that one first");
      return;
    }
  });
}

RETAPE_INLINE Coverage::Held Coverage::held_by(const LiveMember& member) {
  if (member.kind() == LiveMember::Kind::parameter) {
    const auto& state = static_cast<const OwnedState*>(member.owner())->get();
    if (state) return {state.get(), &state->shape, "parameter"};
  } else if (member.kind() == LiveMember::Kind::buffer) {
    const auto& state = static_cast<const StateOwner<BufferState>*>(member.owner())->get();
    if (state) return {state.get(), &state->shape(), "buffer"};
  }
  return {};
}

RETAPE_INLINE void Coverage::note_unnamed_words(const std::type_info& type, Extent bytes,
                                                std::vector<Extent> named) {
  constexpr std::uintptr_t size = sizeof(std::uintptr_t);
  std::erase_if(named, [&](Extent field) { return !bytes.contains(field.begin); });
  named.push_back({bytes.end, bytes.end});
  std::ranges::sort(named, {}, &Extent::begin);
  std::uintptr_t at = bytes.begin;
  for (const Extent field : named) {
    for (at = (at + size - 1) / size * size; at + size <= field.begin; at += size) {
      std::uintptr_t value = 0;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      std::memcpy(&value, reinterpret_cast<const void*>(at), size);
      unnamed_words_.push_back({&type, value});
    }
    at = std::max(at, field.end);
  }
}

RETAPE_INLINE std::string Coverage::name_of(const std::type_info& type) {
  const std::unique_ptr<char, void (*)(void*)> name(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  return name ? name.get() : type.name();
}

RETAPE_INLINE void Coverage::note_dropouts() const {
  for (LiveMember* dropout : dropouts_) {
    if (!std::exchange(dropout->visited, true)) dropout->missed_by_eval = nullptr;
  }
}

RETAPE_INLINE void Coverage::check(LiveMember& member, const Module& module) const {
  const Held held = held_by(member);
  const bool reached = member.kind() == LiveMember::Kind::dropout
                           ? dropouts_.contains(&member)
                           : held.state == nullptr || states_.contains(held.state);
  if (reached) return;
  const auto covers = [&](Extent field) { return field.contains(address_of(&member)); };
  if (std::ranges::any_of(excused_, covers)) return;
  fail("visit", name_of(*module.type), module.path.empty() ? "" : " at '" + module.path + "'",
       " holds ", held.state != nullptr ? held.description() : "a Dropout or DropPath",
       " that its `visit` leaves out, so loading, saving, training and eval would miss it; name "
       "that member in `visit`, or pass it to nn::skip there");
}

}  // namespace retape::detail
