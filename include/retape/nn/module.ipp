#pragma once

#include <algorithm>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>

#include "retape/nn/module.hpp"

namespace retape::detail {

RETAPE_INLINE bool is_linear_weight(const Members& members, std::size_t position) {
  const ParameterState* state = members.parameters[position].second.get();
  for (const LinearFields& linear : members.linears) {
    if (linear.weight_position == position) return true;
    if (linear.lora_a->get().get() == state || linear.lora_b->get().get() == state) return true;
  }
  return false;
}

RETAPE_INLINE ParameterList parameter_list(Members members) {
  ParameterList list;
  members.coverage.vouch();
  Access::buffers(list) = std::move(members.buffers);
  Access::other_fields(list) = std::move(members.other_fields);
  std::unordered_map<const ParameterState*, int> depths;  // a tied parameter has its greatest
  for (std::size_t k = 0; k < members.parameters.size(); ++k) {
    int& depth = depths[members.parameters[k].second.get()];
    depth = std::max(depth, members.depths[k]);
  }
  for (std::size_t k = 0; const auto& [name, state] : members.parameters) {
    const std::size_t known = list.size();
    AnyParameter parameter(state, name);
    Access::is_linear_weight(parameter) = is_linear_weight(members, k);
    Access::field(parameter) = members.parameter_fields[k++];
    Access::depth(parameter) = depths[state.get()];
    list.push_back(parameter);
    // A later walk over a part of the model must not shorten the name.
    auto& label = state->name;
    if (list.size() > known && (!label || name.size() >= label->size())) {
      label = std::make_shared<const std::string>(name);
    }
  }
  return list;
}

RETAPE_INLINE void set_training(const Members& members, bool mode) {
  for (bool* training : members.training_flags) *training = mode;
  members.coverage.note_mode(mode);
}

}  // namespace retape::detail

namespace retape::nn {

RETAPE_INLINE void freeze(const ParameterList& parameters) {
  for (const AnyParameter& parameter : parameters) parameter.requires_grad_(false);
}

RETAPE_INLINE void unfreeze(const ParameterList& parameters) {
  for (const AnyParameter& parameter : parameters) parameter.requires_grad_(true);
}

RETAPE_INLINE void zero_grad(const ParameterList& parameters) {
  for (const AnyParameter& parameter : parameters) parameter.zero_grad();
}

}  // namespace retape::nn
