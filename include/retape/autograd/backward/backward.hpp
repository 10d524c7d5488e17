// The entry points of a backward pass. With RETAPE_COMPILED, a program parses nothing else of this
// folder but the options.
#pragma once

#include <span>
#include <vector>

#include "retape/autograd/backward/options.hpp"

namespace retape::detail {

/// Starts from `seed` as the gradient of `root`, and adds to the gradient of every trainable leaf
/// and every `retain_grad()` tensor behind it.
void backward(const Variable& root, const Variable& seed, const BackwardOptions& options);

/// Returns the gradients of `targets`, and changes no leaf. The gradient is undefined for a target
/// that the root does not depend on.
std::vector<Variable> gradients(const Edge& root, const Variable& seed,
                                std::span<const Edge> targets, const BackwardOptions& options);

}  // namespace retape::detail

#ifndef RETAPE_COMPILED
#include "retape/autograd/backward/backward.ipp"
#endif
