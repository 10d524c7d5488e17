// C++ cannot list a struct's fields. Parameters, buffers and dropout layers therefore register
// their addresses, which shows whether one lies inside a module whose `visit` does not name it.
#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <thread>
#include <type_traits>

#include "retape/core/macros.hpp"

namespace retape::detail {

class LiveMember;

struct LiveMembers {
  struct Entry {
    LiveMember* member;
    std::thread::id creator;
  };

  /// It is never destroyed, since modules may be static.
  static LiveMembers& all();

  std::mutex mutex;
  std::map<std::uintptr_t, Entry> by_address;
};

std::uintptr_t address_of(const void* object);

/// A field that stays in `LiveMembers` for as long as it lives. It is a literal type, so that a
/// `Dropout` remains one.
class LiveMember {
 public:
  enum class Kind : std::uint8_t { dropout, parameter, buffer };

  constexpr LiveMember() noexcept : LiveMember(Kind::dropout, nullptr) {}
  constexpr LiveMember(Kind kind, const void* owner) noexcept : owner_(owner), kind_(kind) {
    if (!std::is_constant_evaluated()) enter();
  }
  constexpr LiveMember(const LiveMember& other) noexcept : LiveMember(other.kind_, nullptr) {
    visited = other.visited;
    missed_by_eval = other.missed_by_eval;
  }
  /// A field keeps its address, so assignment has nothing to change.
  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment)
  constexpr LiveMember& operator=(const LiveMember& /*other*/) noexcept { return *this; }
  constexpr ~LiveMember() {
    if (registry_ != nullptr) leave();
  }

  /// Keeps walks in other threads from reading the owner while it changes.
  std::mutex& registry_mutex() const { return registry_->mutex; }

  Kind kind() const { return kind_; }
  /// The StateOwner of a parameter or a buffer.
  const void* owner() const { return owner_; }

 private:
  void enter();

  void leave() const;

  LiveMembers* registry_ = nullptr;  // each shared library may have its own
  const void* owner_;
  Kind kind_;

 public:
  // These two concern dropout layers, and change only under the registry's lock.
  bool visited = false;  ///< it was listed, loaded, saved or switched with a module
  /// Stands for a module in eval mode, in whose unnamed container it may lie; otherwise null.
  const void* missed_by_eval = nullptr;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/tensor/live_member.ipp"
#endif
