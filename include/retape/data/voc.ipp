#pragma once

#include <filesystem>

#include "retape/data/annotations/voc_reader.hpp"
#include "retape/data/voc.hpp"

namespace retape::data {

RETAPE_INLINE Annotations read_voc(const std::filesystem::path& path,
                                   const AnnotationOptions& options) {
  return detail::VocReader::read(path, options);
}

}  // namespace retape::data
