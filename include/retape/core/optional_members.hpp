// Tells whether a user's class has a member of a given name, whatever its form or access. An
// optional member that is declared wrongly can then be refused, and is not taken for an absent one.
#pragma once

#include <type_traits>

namespace retape::detail {

struct OptionalMembers {
  int layer_stack, prepare, pretrained_format, state;
};

/// In this class, one of those names is ambiguous exactly if T has it too. A final T is not probed.
template <class T, bool = std::is_class_v<T> && !std::is_final_v<T>>
struct MemberProbe : OptionalMembers {};

template <class T>
struct MemberProbe<T, true> : T, OptionalMembers {};

}  // namespace retape::detail
