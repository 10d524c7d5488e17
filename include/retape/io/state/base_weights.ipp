#pragma once

#include <utility>

#include "retape/io/state/base_weights.hpp"

namespace retape::io {

RETAPE_INLINE BaseWeights::BaseWeights(ParameterList parameters, std::string identity,
                                       std::string name)
    : parameters_(std::move(parameters)), identity_(std::move(identity)), name_(std::move(name)) {
  for (const AnyParameter& parameter : parameters_) {
    digests_[&detail::state_of(parameter)] = detail::state_of(parameter).value_digest();
  }
}

RETAPE_INLINE bool BaseWeights::supplies(const AnyParameter& parameter) const {
  const auto found = digests_.find(&detail::state_of(parameter));
  // A master may hold updates that are too small to show in the value.
  return found != digests_.end() && found->second == found->first->value_digest() &&
         (found->first->trainable || !found->first->has_master());
}

}  // namespace retape::io
