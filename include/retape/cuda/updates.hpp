#pragma once

#include <span>

#include "retape/cuda/device_table.hpp"
#include "retape/cuda/reduction.hpp"
#include "retape/kernels/updates.cuh"

namespace retape::detail::gpu {

/// Weights, moments and gradients are whole blocks or windows of buckets, so all are aligned.
struct Updates {
  template <class T>
  static void adamw(std::span<const UpdateTask> tasks, const AdamwRule& rule) {
    update<T, AdamwStep<Wide<T>>>("AdamW", tasks, rule);
  }

  template <class T>
  static void sgd(std::span<const UpdateTask> tasks, const SgdRule& rule) {
    update<T, SgdStep<Wide<T>>>("SGD", tasks, rule);
  }

  template <class C>
  static void sum_of_squares(std::span<const GradientSpan> gradients, double* total) {
    const DeviceTable<C*> table(gradients, &data_of<C>);
    const Index pieces = table.geometry().blocks;
    const Scratch<double> sums(pieces);
    launch("grad_norm", kernels::sum_of_squares<C>, table.geometry(), table.table(), sums.data());
    Reductions::fold<Fold::sum>({1, pieces, 1}, sums.data(), total);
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

  template <class T, class Step, class Rule>
  static void update(std::string_view name, std::span<const UpdateTask> tasks, const Rule& rule) {
    using C = Wide<T>;
    using Update = kernels::Update<T, Step>;
    const DeviceTable<Update> table(tasks, [&](const UpdateTask& task) {
      return Update{Step::of(task, rule),
                    static_cast<C*>(task.weights),
                    static_cast<T*>(task.rounded),
                    static_cast<const C*>(task.gradient),
                    static_cast<C*>(task.first_moment),
                    static_cast<C*>(task.second_moment)};
    });
    launch(name, kernels::update<T, Step>, table.geometry(), table.table(),
           IndexFaults::instance().record());
  }
};

}  // namespace retape::detail::gpu
