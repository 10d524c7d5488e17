// Tracks which Parameter and Buffer objects share a state, so that stale lists can be refused.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include "retape/core/error.hpp"
#include "retape/tensor/live_member.hpp"

namespace retape::detail {

/// How the state of a parameter or a buffer is connected to modules.
struct Membership {
  int owners = 0;  ///< the Parameters or Buffers that stand for it; lists and the tape do not count
  bool accounted_for = false;  ///< it was listed, loaded, saved or switched with a module
  std::string missed_by_load;  ///< the error for reading it, if a loader seems to have missed it

  void account_for() {
    if (accounted_for) return;
    accounted_for = true;
    missed_by_load.clear();
  }

  void require_loaded() const {
    if (!missed_by_load.empty()) [[unlikely]] {
      fail("load_pretrained", missed_by_load);
    }
  }
};

/// Shows what one Parameter or Buffer object holds now: null if it is undefined or gone. Through
/// it, a list notices that a module's field was given another parameter.
using Field = std::shared_ptr<const Membership* const>;

/// A Parameter's or a Buffer's pointer to its state, which keeps the count of owners.
template <class State>
class StateOwner {
 public:
  StateOwner() = default;
  StateOwner(std::shared_ptr<State> state) { hold(std::move(state)); }
  StateOwner(const StateOwner& other) : StateOwner(other.state_) {}
  StateOwner(StateOwner&& other) noexcept : StateOwner(other.hold(nullptr)) {
    is_handle_ = std::exchange(other.is_handle_, false);
  }
  StateOwner& operator=(StateOwner other) noexcept {
    abandon(hold(other.hold(nullptr)));
    is_handle_ = other.is_handle_;
    return *this;
  }
  ~StateOwner() { abandon(hold(nullptr)); }

  operator const std::shared_ptr<State>&() const { return state_; }
  const std::shared_ptr<State>& get() const { return state_; }
  State* operator->() const { return state_.get(); }
  Field field() const { return field_; }

  /// A handle comes from `AnyParameter::as`, and stands for a parameter that lies elsewhere.
  bool is_handle() const { return is_handle_ && state_->owners > 1; }
  void note_as_handle() { is_handle_ = true; }
  void note_as_member() {
    if (is_handle_) is_handle_ = false;  // concurrent walks of a module must not write
  }

 private:
  /// A parameter's recorded gradient leads back to the parameter, so its last owner ends that
  /// cycle.
  [[gnu::noinline]] static void abandon(
      [[maybe_unused]] const std::shared_ptr<State>& state) noexcept {
    if constexpr (requires { state->gradient; }) {
      if (state && state->gradient.recorded() != nullptr && state->owners == 0)
        state->gradient.set_recorded(nullptr);
    }
  }

  /// Returns the state that it held before.
  [[gnu::noinline]] std::shared_ptr<State> hold(std::shared_ptr<State> state) noexcept {
    const std::lock_guard lock(live_.registry_mutex());
    if (state_) --state_->owners;
    if (state) ++state->owners;
    *field_ = state.get();
    return std::exchange(state_, std::move(state));
  }

  std::shared_ptr<State> state_;
  std::shared_ptr<const Membership*> field_ = std::make_shared<const Membership*>();
  bool is_handle_ = false;
  LiveMember live_{State::member_kind, this};
};

}  // namespace retape::detail
