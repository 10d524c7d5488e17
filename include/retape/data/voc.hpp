// Reads Pascal VOC's XML. Needs pugixml and ICU (the CMake target retape::images).
#pragma once

#include <filesystem>

#include "retape/data/annotations.hpp"

namespace retape::data {

/// `path` is a list of names, such as ImageSets/Main/train.txt, or a folder of XML files or with
/// Annotations/. Classes are sorted.
Annotations read_voc(const std::filesystem::path& path, const AnnotationOptions& options = {});

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/voc.ipp"
#endif
