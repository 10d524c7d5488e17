// The GPU's loops over functors that both devices run.
#pragma once

#include <string_view>

#include "retape/cuda/launch.hpp"
#include "retape/kernels/cells.cuh"

namespace retape::detail::gpu {

struct Cells {
  template <class Task>
  static void each_index(std::string_view name, Index count, Index /*work_each*/,
                         const Task& task) {
    launch_each(name, count, task);
  }

  template <class Task>
  static void each_cell(std::string_view name, const AxisSplit& grid, const Task& task) {
    launch_each(name, grid.outer * grid.size * grid.inner, kernels::Cell<Task>{grid, task});
  }
};

}  // namespace retape::detail::gpu
