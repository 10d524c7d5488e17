// Functions that work on any module: listing, freezing and switching modes.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "retape/nn/members.hpp"

namespace retape::detail {

ParameterList parameter_list(Members members);

void set_training(const Members& members, bool mode);

}  // namespace retape::detail

namespace retape::nn {

/// Every parameter, frozen ones too; a tied one comes once, under its first name. Error messages
/// use these names from then on.
template <detail::Walkable M>
ParameterList parameters(M& module) {
  return detail::parameter_list(detail::members_of(module));
}

/// `parameters` as pairs of a name and a parameter.
template <detail::Walkable M>
std::vector<std::pair<std::string, AnyParameter>> named_parameters(M& module) {
  std::vector<std::pair<std::string, AnyParameter>> named;
  for (const AnyParameter& parameter : parameters(module)) {
    named.emplace_back(parameter.name(), parameter);
  }
  return named;
}

/// Sets the `bool training` member of each module that has one.
template <detail::Walkable M>
void train(M& module, bool mode = true) {
  detail::set_training(detail::members_of(module), mode);
}

/// `train(module, false)`. It does not stop the tape; `NoGrad` does.
template <detail::Walkable M>
void eval(M& module) {
  train(module, false);
}

/// Frozen parameters get no gradient, and give up the memory of theirs.
void freeze(const ParameterList& parameters);

/// Makes them trainable again.
void unfreeze(const ParameterList& parameters);

/// These two freeze and unfreeze all of a module's parameters.
template <detail::Walkable M>
void freeze(M& module) {
  for (const auto& [name, state] : detail::members_of(module).parameters) {
    state->set_trainable(false);
  }
}

template <detail::Walkable M>
void unfreeze(M& module) {
  for (const auto& [name, state] : detail::members_of(module).parameters) {
    state->set_trainable(true);
  }
}

/// Back to "no gradient", which frees the memory.
void zero_grad(const ParameterList& parameters);

template <detail::Walkable M>
void zero_grad(M& module) {
  detail::refuse_inside_hook("zero_grad");
  for (const auto& [name, state] : detail::members_of(module).parameters) state->gradient.take();
}

}  // namespace retape::nn

#ifndef RETAPE_COMPILED
#include "retape/nn/module.ipp"
#endif
