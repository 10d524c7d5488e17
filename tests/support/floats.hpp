// Short float tensors, written as lists.
#pragma once

#include <vector>

#include <retape/retape.hpp>

namespace retape::testing {

using Floats = std::vector<float>;

inline Tensor<float> vector_of(const Floats& values) {
  return tensor<float>({values.size()}, values);
}

inline Tensor<float> leaf(const Floats& values) { return vector_of(values).requires_grad_(); }

}  // namespace retape::testing
