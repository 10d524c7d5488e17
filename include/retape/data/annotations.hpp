// Images with boxes or captions, as `read_coco` and `read_voc` give them.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "retape/vision/boxes.hpp"

namespace retape::data {

/// An id as the annotation file has it: a number or a text.
using AnnotationId = std::variant<Index, std::string>;

/// An image's file, with its boxes or captions.
struct AnnotatedImage {
  AnnotationId id;
  std::filesystem::path file;
  /// The size of the image that the boxes were drawn on, if the annotations state it.
  std::optional<Size2d> size{};
  std::vector<LabeledBox> objects{};
  std::vector<std::string> captions{};
  /// Boxes without area. Nothing can find them, yet pycocotools and VOC count them as missed.
  std::vector<LabeledBox> empty_objects{};
};

/// A whole data set. `class_ids` has the file's own id for each of `classes`.
struct Annotations {
  std::vector<AnnotatedImage> images;
  std::vector<std::string> classes;  ///< an object's label is an index into these
  std::vector<AnnotationId> class_ids;
  Index empty_boxes = 0;     ///< the number of `empty_objects` in all images
  Index blank_captions = 0;  ///< how many were left out
};

struct AnnotationOptions {
  /// Where the images are. By default it is found from the format's usual layouts.
  std::filesystem::path image_folder{};
};

}  // namespace retape::data
