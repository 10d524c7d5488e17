// Reads COCO's JSON, with boxes or with captions. Link the CMake target retape::images.
#pragma once

#include <filesystem>

#include "retape/data/annotations.hpp"

namespace retape::data {

/// Reads a COCO file. Images keep the file's order. Each category is a class, even if another
/// category has the same name, and classes are in the order of their ids. Every image must exist.
Annotations read_coco(const std::filesystem::path& path, const AnnotationOptions& options = {});

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/coco.ipp"
#endif
