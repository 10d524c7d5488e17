// Finds what a module's `visit` leaves out. A member inside the module's own bytes, or one that a
// known field owns, is found at once. Any other is only suspected, and throws when it is used.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>
#include <unordered_set>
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

/// Records the members that one walk over a module has reached.
class Coverage {
 public:
  /// Takes the state of a parameter or a buffer, so that one name is enough for a tied parameter.
  void reach(Membership& state);
  void reach(LiveMember& dropout);

  /// Nothing inside these bytes counts as left out.
  void excuse(Extent field);

  /// Any object may lie behind a skipped member, which is not walked.
  void suspect_nothing() { suspects_ = false; }

  /// The module owns these bytes through a field that its `visit` does not name.
  void add_owned(const std::type_info& type, const std::string& path, Extent bytes);

  /// `named` has the fields that its `visit` names. Submodules come before their parents.
  void add_module(const std::type_info& type, const std::string& path, Extent bytes,
                  std::vector<Extent> named);

  /// Ends the walk. It throws for a parameter, buffer or dropout layer that lies inside a module,
  /// but was not reached.
  void finish() const;

  /// Marks the members that this walk has reached, so that no later load or eval suspects them.
  void vouch() const;

  /// Follows `train` and `eval`. While a module with an unnamed pointer is in eval mode, a dropout
  /// layer that nothing has vouched for may be one of its own. Only that module's `train` ends the
  /// suspicion; it is known by a state that it holds, which stays put when the module is moved.
  void note_mode(bool training) const;

  /// Follows a load, with the names and shapes of the file's tensors that found no place. A
  /// parameter or buffer of such a shape, which nothing has listed or loaded, may be their place.
  void note_load(const std::map<std::string, Shape>& unexpected) const;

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

  static Held held_by(const LiveMember& member);

  /// Eight bytes of a module that belong to no named field.
  struct UnnamedWord {
    const std::type_info* module;
    std::uintptr_t value;
  };

  void note_unnamed_words(const std::type_info& type, Extent bytes, std::vector<Extent> named);

  static std::string name_of(const std::type_info& type);

  void note_dropouts() const;

  void check(LiveMember& member, const Module& module) const;

  /// The suspects are the members that this thread has made, if some module has an unnamed field
  /// that may point at them. Sizes, rates and flags lie far from the addresses of all members.
  template <class Use>
  void for_each_suspect(const Use& use) const;

  std::vector<Module> modules_;
  std::unordered_set<Membership*> states_;
  std::unordered_set<LiveMember*> dropouts_;
  std::vector<Extent> excused_;
  std::vector<UnnamedWord> unnamed_words_;
  const Membership* first_state_ = nullptr;
  bool suspects_ = true;
};

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/nn/coverage.ipp"
#endif
