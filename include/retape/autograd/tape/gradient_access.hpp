// The untyped parts of a tensor's `grad`, `set_grad`, `retain_grad` and `register_hook`.
#pragma once

#include <memory>

#include "retape/autograd/tape/entry.hpp"

namespace retape::detail {

/// The total of a leaf, or of an output after `retain_grad()`. It is null for any other tensor.
GradientSum* gradient_of(const Edge& edge);

/// The total as a tensor, which is on the tape if a recorded backward pass gave it.
Variable gradient_tensor(const GradientSum& total);

void retain_gradient(const Variable& tensor);

void set_gradient(const Variable& tensor, const Array& gradient);

/// The place for the tensor's hooks. Throws if the tensor gets no gradient.
std::shared_ptr<GradientHooks>& hooks_of(const Variable& tensor);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/autograd/tape/gradient_access.ipp"
#endif
