// What the readers of COCO and VOC share while they fill an `Annotations`.
#pragma once

#include <filesystem>
#include <optional>
#include <system_error>

#include "retape/data/annotations.hpp"

namespace retape::detail {

/// Returns the size that an annotation states, if any. Tools write 0 for a size that they do not
/// know.
inline std::optional<Size2d> stated_size(double height, double width) {
  const auto is_side = [](double side) { return side >= 1 && side <= 1e9; };
  if (!is_side(height) || !is_side(width)) return std::nullopt;
  return Size2d(static_cast<Index>(height), static_cast<Index>(width));
}

inline void add_object(data::Annotations& set, data::AnnotatedImage& image,
                       const LabeledBox& object) {
  const bool empty = object.box.area() <= 0;
  set.empty_boxes += empty ? 1 : 0;
  (empty ? image.empty_objects : image.objects).push_back(object);
}

inline bool is_file(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

}  // namespace retape::detail
