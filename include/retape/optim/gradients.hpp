// Measuring and scaling the gradients of many parameters at once.
#pragma once

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "retape/tensor/parameter_list.hpp"

namespace retape {

namespace detail {

/// Work items sorted by the kernels that take them, in a fixed order.
template <class Item>
class KernelBatches {
 public:
  void add(const UpdateKernels* kernels, const Item& item) {
    auto batch = std::ranges::find(batches_, kernels, &Batch::first);
    if (batch == batches_.end()) batch = batches_.insert(batch, {kernels, {}});
    batch->second.push_back(item);
  }

  auto begin() const { return batches_.begin(); }
  auto end() const { return batches_.end(); }

 private:
  using Batch = std::pair<const UpdateKernels*, std::vector<Item>>;
  std::vector<Batch> batches_;
};

inline KernelBatches<GradientSpan> gradient_spans(const ParameterList& parameters) {
  KernelBatches<GradientSpan> spans;
  for (const AnyParameter& parameter : parameters) {
    if (!parameter.has_grad()) continue;
    ParameterState& state = state_of(parameter);
    spans.add(state.kernels, {state.gradient.writable(state.shape).address(), parameter.numel()});
  }
  return spans;
}

inline void scale_gradients(const ParameterList& parameters, double factor) {
  for (const auto& [kernels, spans] : gradient_spans(parameters)) kernels->scale(spans, factor);
}

}  // namespace detail

namespace optim {

/// The Euclidean length of all gradients together. A tied parameter counts once.
inline double grad_norm(const ParameterList& parameters) {
  double total = 0;
  for (const auto& [kernels, spans] : detail::gradient_spans(parameters)) {
    total += kernels->sum_of_squares(spans);
  }
  return std::sqrt(total);
}

/// Shrinks the gradients to a norm of at most `max_norm`, and returns their norm before. If that is
/// not finite, they stay as they are.
inline double clip_grad_norm(const ParameterList& parameters, double max_norm) {
  require(max_norm > 0, "clip_grad_norm", "max_norm must be positive, but it is ", max_norm);
  const double norm = grad_norm(parameters);
  const double factor = max_norm / (norm + 1e-6);
  if (std::isfinite(norm) && factor < 1) detail::scale_gradients(parameters, factor);
  return norm;
}

}  // namespace optim

using optim::clip_grad_norm;

}  // namespace retape
