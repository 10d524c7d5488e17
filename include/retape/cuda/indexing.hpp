// Launches the kernels that gather and scatter by index.
#pragma once

#include <concepts>
#include <functional>
#include <optional>

#include "retape/cuda/index_faults.hpp"
#include "retape/cuda/ranking.hpp"
#include "retape/kernels/embedding.cuh"

namespace retape::detail::gpu {

struct Indexing {
  /// `refuse` is called later, from a synchronisation.
  static void check_indices(const Index* indices, Index count, Index limit,
                            std::optional<Index> ignored,
                            const std::function<void(Index)>& refuse) {
    IndexFaults::instance().check_later(indices, count, limit, ignored, refuse);
  }

  template <class T>
  static void gather(AxisSplit split, Index count, const T* x, const Index* indices, T* out) {
    launch_each("gather", split.outer * count * split.inner,
                kernels::Gather<T>{{split, count, indices}, x, out});
  }

  template <bool add, class T, class Out>
  static void scatter(AxisSplit split, Index count, const T* source, const Index* indices,
                      Out* out) {
    const kernels::IndexMap map{split, count, indices};
    const Index elements = split.outer * count * split.inner;
    if constexpr (add && std::floating_point<Out>) {
      if (!cuda::is_deterministic()) {
        return launch_each("scatter", elements,
                           kernels::ScatterAtomically<T, Out>{map, source, out});
      }
    }
    const SortedLines order({split.outer, count, split.inner}, false, indices);
    launch_each("scatter", elements,
                kernels::ScatterInOrder<add, T, Out>{map, order.data(), source, out});
  }

  template <class T>
  static void select_rows(AxisSplit split, Index count, const T* x, const Index* indices, T* out) {
    with_lanes<T>(split.inner % lanes<T> == 0 && aligned(x, out), [&]<int n>() {
      launch_each("index_select", split.outer * count * split.inner / n,
                  kernels::SelectRows<n, T>{split, count, x, indices, out});
    });
  }

  template <class T>
  static void add_rows(AxisSplit split, Index count, const T* source, const Index* indices,
                       std::optional<Index> skipped, Wide<T>* out) {
    const SortedLines order({1, count, 1}, false, indices);
    const Index stretches = ceil_div(count, kernels::stretch_length);
    const Index sums = split.outer * stretches * split.inner;
    const Scratch<Wide<T>> carries(sums);
    with_lanes<T>(split.inner % lanes<T> == 0 && aligned(source, out), [&]<int n>() {
      for (const bool finish : {false, true}) {
        launch_each("embedding", sums / n,
                    kernels::AddRows<n, T>{split, count, stretches, source, indices, order.data(),
                                           skipped.value_or(-1), carries.data(), out, finish});
      }
    });
  }
};

}  // namespace retape::detail::gpu
