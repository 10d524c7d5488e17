// Which cells of a pyramid answer for which object, as in FCOS (Tian et al., 2019).
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>
#include <vector>

#include "retape/vision/boxes.hpp"

namespace retape::models {

/// One grid of a feature pyramid: its rows and columns of cells, and the step between them.
struct PyramidLevel {
  Size2d cells;
  double stride;  ///< in pixels

  Index size() const { return cells.height * cells.width; }
  /// The centre of a row or a column, in pixels.
  double center(Index cell) const { return (static_cast<double>(cell) + 0.5) * stride; }

  friend bool operator==(const PyramidLevel&, const PyramidLevel&) = default;
};

/// What a batch's cells should predict. Cells are numbered by image, level, row and column.
class FcosTargets {
 public:
  static constexpr Index background = -1;
  static constexpr Index ignored = -2;

  /// `levels` start with the finest.
  explicit FcosTargets(std::vector<PyramidLevel> levels) : levels_(std::move(levels)) {}

  /// An object has the cells within 1.5 strides of its centre and inside it, on the levels where
  /// its farthest edge is 4 to 8 strides away; the outer levels also take what is nearer or
  /// farther. Of two objects, the smaller has the cell. Free cells in a crowd or in a
  /// difficult object are ignored.
  void add_image(std::span<const LabeledBox> objects);

  /// False for a box that is outside the image, or so thin that it lies between the cells' centres.
  bool has_cell_for(const Box& box) const;

  const std::vector<PyramidLevel>& levels() const { return levels_; }
  /// For each cell: a class, `background` or `ignored`.
  const std::vector<Index>& labels() const { return labels_; }
  /// The cells that have an object.
  const std::vector<Index>& positives() const { return positives_; }
  /// [positives, 4]: from the cell's centre to the left, top, right and bottom edge.
  const std::vector<double>& distances() const { return distances_; }
  /// The number that the loss is divided by, which is also its weight in a `DataParallel`. It
  /// counts the positive cells, and one for each image that has none.
  Index count() const { return count_; }

 private:
  using Edges = std::array<double, 4>;

  /// Calls `use` with each cell of a level that the object asks for, and its distances from there.
  void for_each_cell(const LabeledBox& object, std::size_t level, const auto& use) const {
    const Box& box = object.box;
    require(object.label >= 0 && std::isfinite(box.left + box.top + box.right + box.bottom),
            "FcosTargets", "an object needs a finite box, and a label that is not negative");
    const PyramidLevel& grid = levels_[level];
    const double middle_x = (box.left + box.right) / 2;
    const double middle_y = (box.top + box.bottom) / 2;
    const double radius = 1.5 * grid.stride;
    const Box near{middle_x - radius, middle_y - radius, middle_x + radius, middle_y + radius};
    const Box region = object.crowd ? box : box.overlap(near);
    const auto first_after = [&](double pixel, Index cells) {
      return static_cast<Index>(
          std::clamp(pixel / grid.stride + 0.5, 0.0, static_cast<double>(cells)));
    };
    const auto [rows, columns] = grid.cells;
    for (Index row = first_after(region.top, rows); row < rows && grid.center(row) < region.bottom;
         ++row) {
      for (Index column = first_after(region.left, columns);
           column < columns && grid.center(column) < region.right; ++column) {
        const double x = grid.center(column);
        const double y = grid.center(row);
        const Edges edges{x - box.left, y - box.top, box.right - x, box.bottom - y};
        if (object.crowd || suits(level, edges)) use(row * columns + column, edges);
      }
    }
  }

  bool suits(std::size_t level, const Edges& edges) const;

  void assign(const LabeledBox& object, std::size_t level, Index first);

  std::vector<PyramidLevel> levels_;
  std::vector<Index> labels_;
  std::vector<Index> positives_;
  std::vector<double> distances_;
  Index count_ = 0;
};

}  // namespace retape::models

#ifndef RETAPE_COMPILED
#include "retape/models/vitdet/fcos_targets.ipp"
#endif
