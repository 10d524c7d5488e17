// The CPU's loops over functors that both devices run.
#pragma once

#include <string_view>

#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu {

struct Cells {
  template <class Task>
  static void each_index(std::string_view /*name*/, Index count, Index work_each,
                         const Task& task) {
    parallel_for(count, work_each, task);
  }

  template <class Task>
  static void each_cell(std::string_view /*name*/, const AxisSplit& grid, const Task& task) {
    if (grid.size == 0) return;
    const Index together = grid.inner < lanes ? grid.size : 1;
    const Index pieces = grid.size / together;
    const Index whole = grid.inner / lanes * lanes;
    parallel_for(grid.outer * pieces, 4 * together * grid.inner, [=](Index piece) {
      const Index outer = piece / pieces;
      const Index first = piece % pieces * together;
      for (Index place = first; place < first + together; ++place) {
        for (Index i = 0; i < whole; i += lanes) task.template run<lanes>(outer, place, i);
        for (Index i = whole; i < grid.inner; ++i) task.template run<1>(outer, place, i);
      }
    });
  }
};

}  // namespace retape::detail::cpu
