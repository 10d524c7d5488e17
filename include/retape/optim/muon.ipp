#pragma once

#include <algorithm>

#include "retape/optim/muon.hpp"

namespace retape::optim {

RETAPE_INLINE ParameterList hidden_matrices(const ParameterList& parameters,
                                            const ParameterList& head) {
  const ParameterList others = head + parameters.filter([](const AnyParameter& parameter) {
    return !parameter.is_linear_weight();
  });
  return parameters.filter([&](const AnyParameter& parameter) {
    return std::ranges::find(others, parameter) == others.end();
  });
}

}  // namespace retape::optim
