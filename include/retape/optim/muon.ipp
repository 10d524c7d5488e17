#pragma once

#include <algorithm>

#include "retape/optim/muon.hpp"

namespace retape::optim {

RETAPE_INLINE ParameterList hidden_matrices(const ParameterList& parameters) {
  const ParameterList others = parameters.filter(
      [](const AnyParameter& parameter) { return !parameter.is_linear_weight(); });
  return parameters.filter([&](const AnyParameter& parameter) {
    return std::ranges::find(others, parameter) == others.end();
  });
}

RETAPE_INLINE ParameterList hidden_matrices(const ParameterList& parameters,
                                            const ParameterList& head) {
  require(!head.empty(), "hidden_matrices",
          "the head is empty; check its pattern, or leave the argument out if there is no head");
  return hidden_matrices(parameters).filter([&](const AnyParameter& parameter) {
    return std::ranges::find(head, parameter) == head.end();
  });
}

}  // namespace retape::optim
