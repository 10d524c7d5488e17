#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <span>

#include "retape/autograd/tape/budget_hooks.hpp"
#include "retape/core/pager.hpp"
#include "retape/optim/gradients.hpp"

namespace retape::detail {

RETAPE_INLINE GradientBatches gradient_batches(const ParameterList& parameters,
                                               std::string_view call) {
  GradientBatches batches;
  for (const AnyParameter& parameter : parameters) {
    if (!parameter.has_grad()) continue;
    ParameterState& state = state_of(parameter);
    const std::shared_ptr<Shard>& cut = state.gradient.cut();
    Ranks* const ranks = cut ? cut->ranks.get() : nullptr;
    auto batch = std::ranges::find_if(batches, [&](const GradientBatch& each) {
      return each.kernels == state.kernels && each.ranks == ranks;
    });
    if (batch == batches.end()) batch = batches.insert(batch, {state.kernels, ranks, {}});
    batch->gradients.push_back(&state.gradient.writable(state.shape));
  }
  for (const GradientBatch& batch : batches) {
    if (batch.ranks != nullptr)
      batch.ranks->agree(call, {join(batch.gradients.size(), " sharded gradients")});
  }
  return batches;
}

inline std::vector<GradientSpan> spans_of(std::span<const Array* const> gradients) {
  std::vector<GradientSpan> spans;
  spans.reserve(gradients.size());
  for (const Array* gradient : gradients)
    spans.push_back({gradient->address(), gradient->shape().numel()});
  return spans;
}

/// Applies a kernel to all gradients of the batch. One that is offloaded gets it when it is next
/// fetched, which spares a read and a write.
inline void change_gradients(const GradientBatch& batch,
                             const std::function<void(std::span<const GradientSpan>)>& kernel) {
  const UsingBlocks writing(Writes::anything);
  if (Pager::streaming() == nullptr) return kernel(spans_of(batch.gradients));
  for (const Array* gradient : batch.gradients) {
    gradient->storage->change([kernel,
                               start = gradient->layout.offset * gradient->type->element_bytes,
                               count = gradient->shape().numel()](void* block) {
      const OutsideBudget table;
      const GradientSpan span{static_cast<std::byte*>(block) + start, count};
      kernel({&span, 1});
    });
  }
}

inline void scale_batches(const GradientBatches& batches, double factor) {
  for (const GradientBatch& batch : batches) {
    change_gradients(
        batch, [kernels = batch.kernels, factor](auto spans) { kernels->scale(spans, factor); });
  }
}

RETAPE_INLINE void scale_gradients(const ParameterList& parameters, double factor) {
  refuse_inside_hook("GradScaler");
  for (const AnyParameter& parameter : parameters) state_of(parameter).gradient.note_rescaled();
  scale_batches(gradient_batches(parameters, "the scaling of gradients"), factor);
}

/// The pieces are summed apart, so the total is the same whether or not the gradients stream.
inline void sum_of_squares(const GradientBatch& batch, double* total) {
  const GradientKernels& kernels = *batch.kernels;
  std::vector<Index> first_piece{0};
  for (const Array* gradient : batch.gradients) {
    first_piece.push_back(first_piece.back() +
                          ceil_div(gradient->shape().numel(), kernels.norm_piece));
  }
  const OutsideBudget not_of_a_pass;
  const Storage memory(kernels.allocator(), first_piece.back() * sizeof(double));
  const auto sums = [&] { return static_cast<double*>(memory.data()); };
  for_streamed_runs(
      batch.gradients.size(),
      [&](std::size_t k, Blocks& blocks) { blocks.push_back(batch.gradients[k]->storage.get()); },
      [&](std::size_t first, std::size_t end) {
        const UsingBlocks reading(Writes::nothing);
        kernels.sum_squares(spans_of(std::span(batch.gradients).subspan(first, end - first)),
                            sums() + first_piece[first]);
      });
  kernels.add_up(sums(), first_piece.back(), total);
  if (batch.ranks != nullptr) batch.ranks->sum(total, batch.gradients.front()->type->device);
}

}  // namespace retape::detail

namespace retape::optim {

RETAPE_INLINE GradNorm::GradNorm(const detail::GradientBatches& batches) {
  for (const detail::GradientBatch& batch : batches) {
    const auto measure = [&] {
      parts_.push_back(
          {std::make_shared<detail::Storage>(batch.kernels->allocator(), sizeof(double))});
      Part& part = parts_.back();
      detail::sum_of_squares(batch, part.data());
      part.download = batch.kernels->download_later(part.data(), sizeof(double));
    };
    batch.ranks != nullptr ? batch.ranks->transfer(measure) : measure();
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
  return GradNorm(detail::gradient_batches(parameters, "grad_norm"));
}

RETAPE_INLINE GradNorm clip_grad_norm(const ParameterList& parameters, double max_norm) {
  detail::refuse_inside_hook("clip_grad_norm");
  require(max_norm > 0, "clip_grad_norm", "max_norm must be positive, but it is ", max_norm);
  for (const AnyParameter& parameter : parameters)
    detail::state_of(parameter).gradient.note_rescaled();
  const detail::GradientBatches batches = detail::gradient_batches(parameters, "clip_grad_norm");
  GradNorm norm(batches);
  if (norm.parts_.size() == 1) {
    detail::change_gradients(
        batches.front(), [kernels = batches.front().kernels, part = norm.parts_.front(),
                          max_norm](auto spans) { kernels->clip(spans, part.data(), max_norm); });
  } else {
    detail::scale_batches(batches, detail::clip_factor(norm.sum_of_squares(), max_norm));
  }
  return norm;
}

}  // namespace retape::optim
