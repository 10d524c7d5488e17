#pragma once

#include <string_view>

#include "retape/cpu/threads.hpp"

namespace retape::detail::cpu {

struct Cells {
  /// Has `task.run<n>(outer, place, inner)` compute every cell of `grid`, n neighbours along the
  /// inner axis at a time.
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
