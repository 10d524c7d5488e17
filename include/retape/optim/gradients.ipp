#pragma once

#include <algorithm>
#include <memory>

#include "retape/optim/gradients.hpp"

namespace retape::detail {

RETAPE_INLINE GradientBatches gradient_spans(const ParameterList& parameters) {
  GradientBatches batches;
  for (const AnyParameter& parameter : parameters) {
    if (!parameter.has_grad()) continue;
    ParameterState& state = state_of(parameter);
    auto batch = std::ranges::find(batches, state.kernels, &GradientBatch::kernels);
    if (batch == batches.end()) {
      batches.push_back({state.kernels, {}});
      batch = batches.end() - 1;
    }
    batch->spans.push_back({state.gradient.writable(state.shape).address(), parameter.numel()});
  }
  return batches;
}

RETAPE_INLINE void scale_gradients(const ParameterList& parameters, double factor) {
  refuse_inside_hook("GradScaler");
  for (const auto& [kernels, spans] : gradient_spans(parameters)) kernels->scale(spans, factor);
}

}  // namespace retape::detail

namespace retape::optim {

RETAPE_INLINE GradNorm::GradNorm(const detail::GradientBatches& batches) {
  for (const auto& [kernels, spans] : batches) {
    parts_.push_back({std::make_shared<detail::Storage>(kernels->allocator(), sizeof(double))});
    Part& part = parts_.back();
    kernels->sum_of_squares(spans, part.data());
    part.download = kernels->download_later(part.data(), sizeof(double));
  }
}

RETAPE_INLINE double GradNorm::sum_of_squares() const {
  double total = 0;
  for (const Part& part : parts_) {
    double squares = 0;
    part.download(&squares);
    total += squares;
  }
  return total;
}

RETAPE_INLINE GradNorm grad_norm(const ParameterList& parameters) {
  return GradNorm(detail::gradient_spans(parameters));
}

RETAPE_INLINE GradNorm clip_grad_norm(const ParameterList& parameters, double max_norm) {
  detail::refuse_inside_hook("clip_grad_norm");
  require(max_norm > 0, "clip_grad_norm", "max_norm must be positive, but it is ", max_norm);
  const detail::GradientBatches batches = detail::gradient_spans(parameters);
  GradNorm norm(batches);
  if (norm.parts_.size() == 1) {
    const auto& [kernels, spans] = *batches.begin();
    kernels->clip(spans, norm.parts_.front().data(), max_norm);
  } else {
    detail::scale_gradients(parameters, detail::clip_factor(norm.sum_of_squares(), max_norm));
  }
  return norm;
}

}  // namespace retape::optim
