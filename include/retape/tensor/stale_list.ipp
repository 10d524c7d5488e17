#pragma once

#include <string>
#include <string_view>
#include <unordered_set>

#include "retape/tensor/stale_list.hpp"

namespace retape::detail {

RETAPE_INLINE void refuse_replaced(std::string_view user, const std::string& what) {
  fail(user, what,
       " was replaced, tied away or destroyed after the list of parameters was made; set values "
       "with copy_, or make a new ",
       user, " from a new list");
}

RETAPE_INLINE const ParameterState* successor_of(const AnyParameter& parameter) {
  const Field& field = Access::field(parameter);
  const auto* present = field ? static_cast<const ParameterState*>(*field) : nullptr;
  return present != &state_of(parameter) ? present : nullptr;
}

RETAPE_INLINE void require_current_for_training(const ParameterList& list, std::string_view user,
                                                bool ParameterState::* taken) {
  for (const auto* group : Access::groups(list)) {
    for (const AnyParameter& parameter : *group) {
      const ParameterState& state = state_of(parameter);
      const ParameterState* successor = successor_of(parameter);
      if ((state.owners == 0 && state.trainable) ||
          (successor != nullptr && successor->trainable && !(successor->*taken))) {
        refuse_replaced(user, state.description());
      }
    }
  }
}

RETAPE_INLINE void require_current_values(const ParameterList& list, std::string_view user,
                                          bool whole_modules) {
  std::unordered_set<const Membership*> known{nullptr};
  for (const AnyParameter& parameter : list) known.insert(&state_of(parameter));
  for (const auto& [name, buffer] : Access::buffers(list)) {
    if (buffer->owners == 0) refuse_replaced(user, join("buffer '", name, "'"));
    known.insert(buffer.get());
  }
  for (const auto* group : Access::groups(list)) {
    for (const AnyParameter& parameter : *group) {
      const ParameterState& state = state_of(parameter);
      const ParameterState* successor = successor_of(parameter);
      if (!known.contains(successor) ||
          (state.owners == 0 && (state.trainable || successor == nullptr))) {
        refuse_replaced(user, state.description());
      }
    }
  }
  for (const auto& [name, field, was_defined] : Access::other_fields(list)) {
    if (known.contains(*field)) continue;
    if (was_defined) refuse_replaced(user, join("buffer '", name, "'"));
    require(!whole_modules, user, "'", name,
            "' was added to its module after the list of parameters was made; make a new ", user,
            " from a new list");
  }
}

}  // namespace retape::detail
