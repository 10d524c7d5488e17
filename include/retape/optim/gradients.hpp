// Measures and scales the gradients of many parameters at once.
#pragma once

#include <cmath>
#include <memory>
#include <string_view>
#include <vector>

#include "retape/core/updates.hpp"
#include "retape/tensor/parameter_list.hpp"

namespace retape {

namespace detail {

/// The gradients of one type on one device, which one call of a kernel takes together.
struct GradientBatch {
  const GradientKernels* kernels;
  Ranks* ranks;  ///< those that have the other ranges, if the gradients are sharded
  std::vector<const Array*> gradients;
};

using GradientBatches = std::vector<GradientBatch>;

/// The batches come in a fixed order, so that a norm has the same bits in every run. If any
/// gradient is sharded, all ranks must be at this `call`.
GradientBatches gradient_batches(const ParameterList& parameters, std::string_view call);

void scale_gradients(const ParameterList& parameters, double factor);

}  // namespace detail

namespace optim {

/// A norm that converts to double. Only that conversion waits for a GPU, and not for the work that
/// was queued after the norm.
class GradNorm {
 public:
  operator double() const { return std::sqrt(sum_of_squares()); }

 private:
  friend GradNorm grad_norm(const ParameterList& parameters);
  friend GradNorm clip_grad_norm(const ParameterList& parameters, double max_norm);

  struct Part {
    std::shared_ptr<detail::Storage> squares;
    detail::Download download{};
    double* data() const { return static_cast<double*>(squares->data()); }
  };

  explicit GradNorm(const detail::GradientBatches& batches);

  double sum_of_squares() const;

  std::vector<Part> parts_;  // one per device and type of gradient
};

/// Returns the Euclidean length of all gradients together. A tied parameter counts once. If
/// gradients are sharded, all ranks must call it.
GradNorm grad_norm(const ParameterList& parameters);

/// Shrinks the gradients to a norm of at most `max_norm`, and returns the norm that they had. If
/// that norm is not finite, the gradients stay as they are.
GradNorm clip_grad_norm(const ParameterList& parameters, double max_norm);

}  // namespace optim

using optim::clip_grad_norm;

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/optim/gradients.ipp"
#endif
