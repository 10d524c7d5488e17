// Finds what a module's `visit` leaves out. A member inside the module's own bytes, or one that a
// known field owns, is found at once. Any other is only suspected, and throws when it is used.
#pragma once

#include <cxxabi.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>
#include <typeinfo>
#include <unordered_set>
#include <utility>
#include <vector>

#include "retape/tensor/buffer_state.hpp"
#include "retape/tensor/parameter_state.hpp"

namespace retape::detail {

/// The addresses of an object's bytes.
struct Extent {
  std::uintptr_t begin;
  std::uintptr_t end;

  template <class X>
  static Extent of(const X& object) {
    const auto first = reinterpret_cast<std::uintptr_t>(std::addressof(object));
    if constexpr (requires { sizeof(X); }) {
      return {first, first + sizeof(X)};  // NOLINT(bugprone-sizeof-expression): X may be a pointer
    } else {
      return {first, first};
    }
  }

  bool contains(std::uintptr_t address) const { return begin <= address && address < end; }
};

/// What one walk over a module has reached.
class Coverage {
 public:
  /// Takes the state of a parameter or a buffer, so that one name is enough for a tied parameter.
  void reach(Membership& state) {
    if (states_.empty()) first_state_ = &state;
    states_.insert(&state);
  }
  void reach(LiveMember& dropout) { dropouts_.insert(&dropout); }

  /// Nothing inside these bytes counts as left out.
  void excuse(Extent field) { excused_.push_back(field); }

  /// Any object may lie behind a skipped member, which is not walked.
  void suspect_nothing() { suspects_ = false; }

  /// The module owns these bytes through a field that its `visit` does not name.
  void add_owned(const std::type_info& type, const std::string& path, Extent bytes) {
    modules_.push_back({&type, path, bytes});
  }

  /// `named` has the fields that its `visit` names. Submodules come before their parents.
  void add_module(const std::type_info& type, const std::string& path, Extent bytes,
                  std::vector<Extent> named) {
    modules_.push_back({&type, path, bytes});
    note_unnamed_words(type, bytes, std::move(named));
  }

  /// Ends the walk. It throws for a parameter, buffer or dropout layer that lies inside a module,
  /// but was not reached.
  void finish() const {
    LiveMembers& live = LiveMembers::all();
    const std::lock_guard lock(live.mutex);
    for (const Module& module : modules_) {
      for (auto entry = live.by_address.lower_bound(module.bytes.begin);
           entry != live.by_address.end() && module.bytes.contains(entry->first); ++entry) {
        check(*entry->second.member, module);
      }
    }
  }

  /// What this walk has reached is in use as a whole, so no later load or eval suspects it.
  void vouch() const {
    for (Membership* state : states_) state->account_for();
    const std::lock_guard lock(LiveMembers::all().mutex);
    note_dropouts();
  }

  /// Follows `train` and `eval`. While a module with an unnamed pointer is in eval mode, a dropout
  /// layer that nothing has vouched for may be one of its own. Only that module's `train` ends the
  /// suspicion; it is known by a state that it holds, which stays put when the module is moved.
  void note_mode(bool training) const {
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

  /// Follows a load, with the names and shapes of the file's tensors that found no place. A
  /// parameter or buffer of such a shape, which nothing has listed or loaded, may be their place.
  void note_load(const std::map<std::string, Shape>& unexpected) const {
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

 private:
  struct Module {
    const std::type_info* type;
    std::string path;
    Extent bytes;
  };

  /// The state behind a live parameter or buffer; null if it is undefined, or neither.
  struct Held {
    Membership* state = nullptr;
    const Shape* shape = nullptr;
    std::string_view kind{};

    std::string description() const { return join("a ", kind, " of shape ", *shape); }
  };

  static Held held_by(const LiveMember& member) {
    if (member.kind() == LiveMember::Kind::parameter) {
      const auto& state = static_cast<const OwnedState*>(member.owner())->get();
      if (state) return {state.get(), &state->shape, "parameter"};
    } else if (member.kind() == LiveMember::Kind::buffer) {
      const auto& state = static_cast<const StateOwner<BufferState>*>(member.owner())->get();
      if (state) return {state.get(), &state->shape(), "buffer"};
    }
    return {};
  }

  /// Eight bytes of a module that belong to no named field.
  struct UnnamedWord {
    const std::type_info* module;
    std::uintptr_t value;
  };

  [[gnu::noinline]] void note_unnamed_words(const std::type_info& type, Extent bytes,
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

  static std::string name_of(const std::type_info& type) {
    const std::unique_ptr<char, void (*)(void*)> name(
        abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
    return name ? name.get() : type.name();
  }

  void note_dropouts() const {
    for (LiveMember* dropout : dropouts_) {
      if (!std::exchange(dropout->visited, true)) dropout->missed_by_eval = nullptr;
    }
  }

  void check(LiveMember& member, const Module& module) const {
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

  /// The suspects are the members that this thread has made, if some module has an unnamed field
  /// that may point at them. Sizes, rates and flags lie far from the addresses of all members.
  void for_each_suspect(const auto& use) const {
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

  std::vector<Module> modules_;
  std::unordered_set<Membership*> states_;
  std::unordered_set<LiveMember*> dropouts_;
  std::vector<Extent> excused_;
  std::vector<UnnamedWord> unnamed_words_;
  const Membership* first_state_ = nullptr;
  bool suspects_ = true;
};

}  // namespace retape::detail
