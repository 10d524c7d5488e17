#pragma once

#include <cstdint>
#include <mutex>
#include <thread>

#include "retape/tensor/live_member.hpp"

namespace retape::detail {

RETAPE_INLINE LiveMembers& LiveMembers::all() {
  static auto* const registry = new LiveMembers;
  return *registry;
}

RETAPE_INLINE std::uintptr_t address_of(const void* object) {
  return reinterpret_cast<std::uintptr_t>(object);
}

RETAPE_INLINE void LiveMember::enter() {
  registry_ = &LiveMembers::all();
  const std::lock_guard lock(registry_->mutex);
  registry_->by_address[address_of(this)] = {this, std::this_thread::get_id()};
}

RETAPE_INLINE void LiveMember::leave() const {
  const std::lock_guard lock(registry_->mutex);
  registry_->by_address.erase(address_of(this));
}

}  // namespace retape::detail
