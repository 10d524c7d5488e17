#pragma once

#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include "retape/data/annotations/precision_curves.hpp"
#include "retape/data/box_ap.hpp"

namespace retape::data {

RETAPE_INLINE BoxAp box_ap(std::span<const std::vector<LabeledBox>> objects,
                           std::span<const std::vector<Detection>> detections) {
  require(objects.size() == detections.size(), "box_ap", "there are objects for ", objects.size(),
          " images, but detections for ", detections.size());
  for (const std::vector<Detection>& found : detections) {
    require(std::ranges::none_of(found, [](const Detection& d) { return std::isnan(d.score); }),
            "box_ap", "a score is NaN");
  }
  const auto of_areas = [&](double least, double most) {
    return detail::mean_precisions(objects, detections, least, most);
  };
  const auto all = of_areas(0, 1e10);
  return {all.back(),
          all[0],
          all[5],
          of_areas(0, 32 * 32).back(),
          of_areas(32 * 32, 96 * 96).back(),
          of_areas(96 * 96, 1e10).back()};
}

}  // namespace retape::data
