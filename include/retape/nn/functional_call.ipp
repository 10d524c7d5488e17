#pragma once

#include <string>

#include "retape/nn/functional_call.hpp"

namespace retape::nn {

RETAPE_INLINE Substitution::Substitution()
    : outer_(detail::substitutes),
      find_([this](const detail::ParameterState& parameter) -> const detail::Variable* {
        if (const auto found = tensors_.find(&parameter); found != tensors_.end())
          return &found->second;
        return outer_ != nullptr ? (*outer_)(parameter) : nullptr;
      }) {
  detail::substitutes = &find_;
}

RETAPE_INLINE Substitution::~Substitution() { detail::substitutes = outer_; }

RETAPE_INLINE const AnyParameter& Substitution::named(const ParameterList& parameters,
                                                      const std::string& path) {
  for (const auto* group : detail::Access::groups(parameters)) {
    for (const AnyParameter& parameter : *group) {
      if (parameter.name() == path) return parameter;
    }
  }
  detail::fail(name, "there is no parameter '", path, "'");
}

RETAPE_INLINE void Substitution::add(const AnyParameter& parameter,
                                     const detail::Variable& tensor) {
  if (!tensor.array.defined()) return;
  const detail::ParameterState& state = detail::state_of(parameter);
  require(*tensor.array.type == state.type() && tensor.shape() == state.shape, name,
          state.description(), " is ", state.type(), " of shape ", state.shape,
          ", but its tensor is ", *tensor.array.type, " of shape ", tensor.shape());
  require(tensors_.emplace(&state, tensor).second, name, state.description(),
          " is tied, and was given a tensor under two of its names");
  replaced_.push_back(parameter);
}

}  // namespace retape::nn
