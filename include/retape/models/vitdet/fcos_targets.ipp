#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "retape/models/vitdet/fcos_targets.hpp"

namespace retape::models {

RETAPE_INLINE void FcosTargets::add_image(std::span<const LabeledBox> objects) {
  std::vector<LabeledBox> by_size(objects.begin(), objects.end());
  for (LabeledBox& object : by_size) object.crowd |= object.difficult;
  detail::sort_stably(by_size, std::less(), [](const LabeledBox& object) {
    return std::pair(object.crowd, object.box.area());
  });
  const std::size_t before = positives_.size();
  for (std::size_t level = 0; level < levels_.size(); ++level) {
    const Index first = std::ssize(labels_);
    labels_.resize(first + levels_[level].size(), background);
    for (const LabeledBox& object : by_size) assign(object, level, first);
  }
  count_ += std::max<Index>(static_cast<Index>(positives_.size() - before), 1);
}

RETAPE_INLINE bool FcosTargets::has_cell_for(const Box& box) const {
  bool found = false;
  for (std::size_t level = 0; level < levels_.size(); ++level) {
    for_each_cell({box}, level, [&](Index /*cell*/, const Edges& /*edges*/) { found = true; });
  }
  return found;
}

RETAPE_INLINE bool FcosTargets::suits(std::size_t level, const Edges& edges) const {
  const double strides = std::ranges::max(edges) / levels_[level].stride;
  return std::ranges::min(edges) > 0 && (strides > 4 || level == 0) &&
         (strides <= 8 || level + 1 == levels_.size());
}

RETAPE_INLINE void FcosTargets::assign(const LabeledBox& object, std::size_t level, Index first) {
  for_each_cell(object, level, [&](Index cell, const Edges& edges) {
    Index& label = labels_[first + cell];
    if (label != background) return;
    label = object.crowd ? ignored : object.label;
    if (object.crowd) return;
    positives_.push_back(first + cell);
    distances_.insert(distances_.end(), edges.begin(), edges.end());
  });
}

}  // namespace retape::models
