// What can be done to any module.
#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "retape/nn/members.hpp"

namespace retape::nn {

/// Every parameter, frozen ones too; a tied one comes once, under its first name. Error messages
/// use these names from then on.
template <detail::Walkable M>
ParameterList parameters(M& module) {
  detail::Members members = detail::members_of(module);
  ParameterList list;
  members.coverage.vouch();
  detail::Access::buffers(list) = std::move(members.buffers);
  detail::Access::other_fields(list) = std::move(members.other_fields);
  for (std::size_t k = 0; const auto& [name, state] : members.parameters) {
    const std::size_t known = list.size();
    AnyParameter parameter(state, name);
    detail::Access::field(parameter) = members.parameter_fields[k++];
    list.push_back(parameter);
    // A later walk over a part of the model must not shorten the name.
    auto& label = state->name;
    if (list.size() > known && (!label || name.size() >= label->size())) {
      label = std::make_shared<const std::string>(name);
    }
  }
  return list;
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
  const detail::Members members = detail::members_of(module);
  for (bool* training : members.training_flags) *training = mode;
  members.coverage.note_mode(mode);
}

/// `train(module, false)`. It does not stop the tape; `NoGrad` does.
template <detail::Walkable M>
void eval(M& module) {
  train(module, false);
}

/// Frozen parameters get no gradient, and give up the memory of theirs.
inline void freeze(const ParameterList& parameters) {
  for (const AnyParameter& parameter : parameters) parameter.requires_grad_(false);
}

/// Makes them trainable again.
inline void unfreeze(const ParameterList& parameters) {
  for (const AnyParameter& parameter : parameters) parameter.requires_grad_(true);
}

/// The same two for all of a module's parameters.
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
inline void zero_grad(const ParameterList& parameters) {
  for (const AnyParameter& parameter : parameters) parameter.zero_grad();
}

template <detail::Walkable M>
void zero_grad(M& module) {
  for (const auto& [name, state] : detail::members_of(module).parameters) state->gradient.take();
}

}  // namespace retape::nn
