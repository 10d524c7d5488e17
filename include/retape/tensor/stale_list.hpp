// A list holds the parameters that a module had when the list was made. These checks refuse a list
// that no longer stands for the module.
#pragma once

#include <string>
#include <string_view>

#include "retape/tensor/parameter_list.hpp"

namespace retape::detail {

[[noreturn]] void refuse_replaced(std::string_view user, const std::string& what);

/// The other parameter that now stands where this one was found, or null.
const ParameterState* successor_of(const AnyParameter& parameter);

/// For those who train the list. A successor is acceptable if it is frozen, or if its flag `taken`
/// says that this user or another of its kind has it.
void require_current_for_training(const ParameterList& list, std::string_view user,
                                  bool ParameterState::* taken);

/// For those who save, restore or broadcast the list's values, frozen ones and buffers included.
/// With `whole_modules`, the list must also have what its modules have gained since, like adapters.
void require_current_values(const ParameterList& list, std::string_view user, bool whole_modules);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/tensor/stale_list.ipp"
#endif
