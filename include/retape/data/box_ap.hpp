// COCO's average precision of boxes, as pycocotools computes it, with the VOC devkit's rule for
// difficult objects.
#pragma once

#include <span>
#include <vector>

#include "retape/vision/boxes.hpp"

namespace retape::data {

/// Each figure is a mean over the classes that have objects of its sizes, or NaN if no class has
/// any.
struct BoxAp {
  double ap;  ///< over the IoU thresholds 0.5, 0.55, ..., 0.95
  double ap50;
  double ap75;
  double ap_small;   ///< of objects up to 32 x 32 pixels in area
  double ap_medium;  ///< of objects from 32 x 32 to 96 x 96
  double ap_large;
};

}  // namespace retape::data

namespace retape::data {

/// Scores detections against objects. Both arguments have one list for each image. Only an image's
/// best 100 detections of each class count. Equal scores rank in the order of their images, which
/// pycocotools sorts by id.
BoxAp box_ap(std::span<const std::vector<LabeledBox>> objects,
             std::span<const std::vector<Detection>> detections);

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/box_ap.ipp"
#endif
