// A dense head's predictions: their loss, and the boxes that they stand for.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "retape/models/vitdet/fcos_targets.hpp"
#include "retape/ops/detection_losses.hpp"
#include "retape/ops/indexing.hpp"

namespace retape::models {

/// An image's cells are numbered by level, row and column.
template <Floating T, DeviceTag Device = Cpu>
struct FcosOutput {
  Tensor<T, Device> class_logits;       ///< [batch, cells, classes]
  Tensor<T, Device> distances;          ///< [batch, cells, 4], in pixels, as in `FcosTargets`
  Tensor<T, Device> centerness_logits;  ///< [batch, cells]
  std::vector<PyramidLevel> levels;
  Size2d image_size;
};

struct DetectOptions {
  /// The least probability of a class.
  double score_threshold = 0.05;
  /// Only this many of an image's best candidates go into NMS.
  Index max_candidates = 3000;
  double nms_threshold = 0.6;
  Index max_detections = 100;
};

/// Sums the focal loss of all cells and the GIoU and centerness losses of the positive cells, and
/// divides by `targets.count()`.
template <Floating T, DeviceTag Device>
Tensor<T, Device> fcos_loss(const FcosOutput<T, Device>& output, const FcosTargets& targets) {
  using Numbers = Tensor<T, Device>;
  const Shape cells = output.centerness_logits.shape();
  const Index classes = output.class_logits.size(2);
  require(output.levels == targets.levels() && cells.numel() == std::ssize(targets.labels()),
          "fcos_loss", "the targets are for other images than these ", cells[0], " of ",
          output.image_size);
  const auto beyond = std::ranges::find_if(targets.labels(), [&](Index k) { return k >= classes; });
  if (beyond != targets.labels().end()) {
    detail::fail("fcos_loss", "the label ", *beyond, " is not one of ", classes, " classes");
  }
  const auto labels = tensor<Index, Device>({cells[0], cells[1], 1}, targets.labels());
  const Numbers focal =
      sigmoid_focal_loss(output.class_logits, cast<T>(labels == arange<Index, Device>(classes)));
  Numbers total = sum(masked_fill(focal, labels == FcosTargets::ignored, 0));

  const Index count = std::ssize(targets.positives());
  const auto positives = tensor<Index, Device>({count}, targets.positives());
  const Numbers outwards = tensor<T, Device>({4}, {-1, -1, 1, 1});
  const Numbers predicted = index_select(output.distances.flatten(0, 1), 0, positives) * outwards;
  const Numbers wanted = tensor<T, Device>({count, 4}, targets.distances()) * outwards;
  total = total + generalized_box_iou_loss(predicted, wanted, {Reduction::sum});

  std::vector<double> centerness;
  for (auto edges = targets.distances().begin(); edges != targets.distances().end(); edges += 4) {
    const auto balance = [](double a, double b) { return std::min(a, b) / std::max(a, b); };
    centerness.push_back(std::sqrt(balance(edges[0], edges[2]) * balance(edges[1], edges[3])));
  }
  total = total + binary_cross_entropy_with_logits(
                      index_select(output.centerness_logits.flatten(), 0, positives),
                      tensor<T, Device>({count}, centerness), {Reduction::sum});
  return total / std::max<Index>(targets.count(), 1);
}

/// Returns each image's detections, best first. A score is the geometric mean of the class's
/// probability and the centerness.
template <Floating T, DeviceTag Device>
std::vector<std::vector<Detection>> detect(const FcosOutput<T, Device>& output,
                                           const DetectOptions& options = {}) {
  const std::vector<T> logits = output.class_logits.to_vector();
  const std::vector<T> distances = output.distances.to_vector();
  const std::vector<T> centerness = output.centerness_logits.to_vector();
  const Index classes = output.class_logits.size(2);
  const double least = std::log(options.score_threshold / (1 - options.score_threshold));
  const auto keep_first = [](std::vector<Detection>& found, Index count) {
    found.resize(std::clamp<Index>(count, 0, std::ssize(found)));
  };

  std::vector<std::vector<Detection>> images(output.class_logits.size(0));
  Index cell = 0;
  for (std::vector<Detection>& found : images) {
    for (const PyramidLevel& level : output.levels) {
      for (Index place = 0; place < level.size(); ++place, ++cell) {
        const double x = level.center(place % level.cells.width);
        const double y = level.center(place / level.cells.width);
        const T* edges = &distances[4 * cell];
        const Box box =
            Box{x - edges[0], y - edges[1], x + edges[2], y + edges[3]}.clipped(output.image_size);
        for (Index label = 0; label < classes; ++label) {
          const double logit = logits[cell * classes + label];
          if (!(logit > least && box.area() > 0) || std::isnan(centerness[cell])) continue;
          const double odds = (1 + std::exp(-logit)) * (1 + std::exp(-double{centerness[cell]}));
          found.push_back({box, label, 1 / std::sqrt(odds)});
        }
      }
    }
    detail::sort_stably(found, std::greater(), &Detection::score);
    keep_first(found, options.max_candidates);
    found = nms(std::move(found), options.nms_threshold);
    keep_first(found, options.max_detections);
  }
  return images;
}

}  // namespace retape::models
