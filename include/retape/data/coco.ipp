#pragma once

#include <filesystem>

#include "retape/data/annotations/coco_reader.hpp"
#include "retape/data/coco.hpp"

namespace retape::data {

RETAPE_INLINE Annotations read_coco(const std::filesystem::path& path,
                                    const AnnotationOptions& options) {
  return detail::CocoReader(path).read(options);
}

}  // namespace retape::data
