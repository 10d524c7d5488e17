// Launches optimizer steps and gradient norms, each once for all tensors.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "retape/cuda/device_table.hpp"
#include "retape/cuda/reduction.hpp"
#include "retape/kernels/updates.cuh"

namespace retape::detail::gpu {

/// Weights, states and gradients are whole blocks or windows of buckets, so all are aligned.
struct Updates {
  template <class C, class Functor>
  static void update(std::string_view name, std::span<const UpdateTask> tasks,
                     const Functor* functors) {
    using Update = kernels::Update<C, Functor>;
    const DeviceTable<Update> table(tasks, [&](const UpdateTask& task) {
      Update item{functors[&task - tasks.data()],
                  static_cast<C*>(task.weights),
                  task.rounded,
                  task.rounding,
                  static_cast<const C*>(task.gradient),
                  {}};
      for (int k = 0; k < Update::state_slots; ++k) item.state[k] = static_cast<C*>(task.state[k]);
      return item;
    });
    launch(name, kernels::update<C, Functor>, table.geometry(), table.table(),
           IndexFaults::instance().record());
  }

  static void undo_after_bad_index(const void* old, void* updated, std::size_t bytes) {
    const auto words = static_cast<Index>(bytes / sizeof(std::uint32_t));
    const Index threads = std::min<Index>(words, 1024);
    launch_each("optimizer", threads,
                kernels::UndoAfterFault{IndexFaults::instance().record(),
                                        static_cast<const std::uint32_t*>(old),
                                        static_cast<std::uint32_t*>(updated), words, threads});
  }

  static constexpr Index norm_piece = kernels::piece_size;

  template <class C>
  static void sum_squares(std::span<const GradientSpan> gradients, double* sums) {
    const DeviceTable<C*> table(gradients, &data_of<C>);
    launch("grad_norm", kernels::sum_of_squares<C>, table.geometry(), table.table(), sums);
  }

  static void add_up(const double* sums, Index count, double* total) {
    Reductions::fold<Fold::sum>({1, count, 1}, sums, total);
  }

  template <class C>
  static void scale(std::span<const GradientSpan> gradients, double factor) {
    const DeviceTable<C*> table(gradients, &data_of<C>);
    launch("scale", kernels::scale<C>, table.geometry(), table.table(), factor, nullptr);
  }

  template <class C>
  static void clip(std::span<const GradientSpan> gradients, const double* sum_of_squares,
                   double max_norm) {
    const DeviceTable<C*> table(gradients, &data_of<C>);
    launch("clip_grad_norm", kernels::scale<C>, table.geometry(), table.table(), max_norm,
           sum_of_squares);
  }

 private:
  template <class C>
  static C* data_of(const GradientSpan& span) {
    return static_cast<C*>(span.data);
  }
};

}  // namespace retape::detail::gpu
