// Lists an image data set that has one subfolder per class.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/file_names.hpp"

namespace retape::data {

/// The files and classes of torchvision's ImageFolder, as `read_image_folder` lists them.
struct ImageFolder {
  std::vector<std::string> classes;  ///< sorted
  std::vector<std::filesystem::path> files;
  std::vector<Index> labels;  ///< for each file, an index into `classes`
  Index ignored = 0;          ///< files whose extension is not an image's
};

}  // namespace retape::data

namespace retape::data {

/// Lists the images under each subfolder of `root`, at any depth, and opens none of them. The order
/// depends only on the names.
ImageFolder read_image_folder(const std::filesystem::path& root);

/// Lists the images in and under `folder` in the same order, with no regard to classes. There must
/// be at least one.
std::vector<std::filesystem::path> list_images(const std::filesystem::path& folder);

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/image_folder.ipp"
#endif
