// One split's images with their objects, from COCO's JSON or from VOC's XML.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

#include <retape/data/image.hpp>
#include <retape/data/voc.hpp>

#include "../trainer/annotation_files.hpp"
#include "../trainer/checksum.hpp"

namespace trainer {

struct BoxSet : rt::data::Annotations {
  BoxSet(Split split, const ImageFolders& folders, const Options& options)
      : path(split == Split::train ? options.train_data : options.val_data) {
    if (path.empty()) return;
    const auto read = is_coco(path) ? rt::data::read_coco : rt::data::read_voc;
    Annotations::operator=(read(path, folders.of(split)));
    for (const rt::data::AnnotatedImage& image : images) {
      objects += std::ssize(image.objects);
      bare_images += image.objects.empty() ? 1 : 0;
    }
    rt::require(objects > 0, path, "none of its ", images.size(), " images has a box");
  }

  /// Makes the labels those of a model with these classes, which include all that have objects.
  void renumber(const std::vector<std::string>& names) {
    std::vector<rt::data::AnnotationId> ids(names.begin(), names.end());
    std::vector<Index> labels;
    for (std::size_t k = 0; k < classes.size(); ++k) {
      labels.push_back(std::ranges::find(names, classes[k]) - names.begin());
      if (labels[k] < std::ssize(ids)) ids[labels[k]] = class_ids[k];
    }
    for (rt::data::AnnotatedImage& image : images) {
      for (rt::LabeledBox& object : image.objects) object.label = labels[object.label];
    }
    classes = names;
    class_ids = ids;
  }

  /// What a sample's boxes were drawn on. Its file may have been scaled since, but not turned or
  /// cut.
  rt::Size2d frame(Index sample, const rt::data::Image& decoded) const {
    const rt::Size2d own(decoded.height, decoded.width);
    const rt::Size2d stated = images[sample].size.value_or(own);
    const auto skew = static_cast<double>(own.height * stated.width) /
                      static_cast<double>(own.width * stated.height);
    rt::require(std::abs(skew - 1) < 0.03, images[sample].file.string(), "upright it is ", own,
                " (height x width), but its boxes are for ", stated);
    return stated;
  }

  std::uint32_t checksum() const {
    std::uint32_t sum = 0;
    for (const rt::data::AnnotatedImage& image : images) {
      sum = checksum_of(image.file.filename().string(), sum);
      for (const auto& [box, label, crowd, area] : image.objects) {
        sum = checksum_of(
            std::array{box.left, box.top, box.right, box.bottom, static_cast<double>(label)}, sum);
      }
    }
    return sum;
  }

  std::string description() const {
    if (path.empty()) return "";
    return rt::detail::join("boxes       ", objects, " in ", path,
                            "; images with no object: ", bare_images,
                            "; left out for zero area: ", empty_boxes, '\n');
  }

  std::string path;
  Index objects = 0;
  Index bare_images = 0;
};

/// The model's classes if they name every object, and otherwise the data's.
inline std::vector<std::string> choose_classes(const BoxSet& train, const BoxSet& val,
                                               const std::vector<std::string>& known) {
  std::vector<std::string> own;
  std::string stranger;
  for (const BoxSet* set : {&train, &val}) {
    for (const std::string& name : set->classes) {
      if (std::ranges::count(own, name) == 0) own.push_back(name);
    }
    for (const rt::data::AnnotatedImage& image : set->images) {
      for (const rt::LabeledBox& object : image.objects) {
        const std::string& name = set->classes[object.label];
        if (stranger.empty() && std::ranges::count(known, name) == 0) stranger = "'" + name + "'";
      }
    }
  }
  if (stranger.empty()) return known;
  rt::require(!train.path.empty() || known.empty(), val.path, "the class ", stranger,
              " is not one of the model's");
  return own;
}

}  // namespace trainer
