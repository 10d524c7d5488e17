// Pooling and resampling gather each result from a few inputs, so they need no atomics and no
// barriers. Neighbouring threads take neighbours along the innermost axis.
#pragma once

#include "retape/kernels/threads.cuh"

namespace retape::detail::kernels {

template <class Task>
struct Cell {
  AxisSplit grid;
  Task task;

  __device__ void operator()(Index i) const {
    const Index line = i / grid.inner;
    task.template run<1>(line / grid.size, line % grid.size, i % grid.inner);
  }
};

}  // namespace retape::detail::kernels
