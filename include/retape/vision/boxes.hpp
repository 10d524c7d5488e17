// Boxes in an image, as readers, detectors and metrics pass them to each other.
#pragma once

#include <algorithm>
#include <functional>
#include <optional>
#include <vector>

#include "retape/core/size2d.hpp"
#include "retape/core/sorting.hpp"

namespace retape {

/// The edges are in pixels from the image's top left corner, so a whole image is {0, 0, width,
/// height}.
struct Box {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;

  double width() const { return std::max(right - left, 0.0); }
  double height() const { return std::max(bottom - top, 0.0); }
  double area() const { return width() * height(); }

  /// The intersection, whose area is 0 if the boxes do not meet.
  Box overlap(const Box& other) const {
    return {std::max(left, other.left), std::max(top, other.top), std::min(right, other.right),
            std::min(bottom, other.bottom)};
  }

  /// The part that lies inside an image of this size.
  Box clipped(Size2d image) const {
    return overlap({0, 0, static_cast<double>(image.width), static_cast<double>(image.height)});
  }

  /// Where the box lies after its image has been resized.
  Box resized(Size2d from, Size2d to) const {
    const double across = static_cast<double>(to.width) / static_cast<double>(from.width);
    const double down = static_cast<double>(to.height) / static_cast<double>(from.height);
    return {left * across, top * down, right * across, bottom * down};
  }

  friend bool operator==(const Box&, const Box&) = default;
};

/// An object in an annotation.
struct LabeledBox {
  Box box;
  Index label = 0;
  /// COCO's crowd: a detection that lies inside it is neither right nor wrong.
  bool crowd = false;
  /// The area of the object's mask, by which COCO sorts objects into sizes. The default is the
  /// box's area.
  std::optional<double> area{};
  /// VOC's difficult object: a detection that matches it by IoU is neither right nor wrong.
  bool difficult = false;

  friend bool operator==(const LabeledBox&, const LabeledBox&) = default;
};

/// An object that a model has found.
struct Detection {
  Box box;
  Index label = 0;
  double score = 0;

  friend bool operator==(const Detection&, const Detection&) = default;
};

/// Intersection over union; 0 for boxes without area.
inline double box_iou(const Box& a, const Box& b) {
  const double shared = a.overlap(b).area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

/// Non-maximum suppression: the detections by falling score, without those whose IoU with a better
/// one of the same label is above `iou_threshold`.
inline std::vector<Detection> nms(std::vector<Detection> detections, double iou_threshold) {
  detail::sort_stably(detections, std::greater(), &Detection::score);
  std::vector<Detection> kept;
  for (const Detection& candidate : detections) {
    const auto suppresses = [&](const Detection& better) {
      return better.label == candidate.label && box_iou(better.box, candidate.box) > iou_threshold;
    };
    if (std::ranges::none_of(kept, suppresses)) kept.push_back(candidate);
  }
  return kept;
}

}  // namespace retape
