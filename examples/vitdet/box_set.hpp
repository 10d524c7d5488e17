// One split's images with their objects, from COCO's JSON or from VOC's XML.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <string>

#include <retape/data/image.hpp>
#include <retape/data/voc.hpp>

#include "../common/data.hpp"
#include "flags.hpp"

namespace trainer {

/// Each image has its `size`: that of the picture which its boxes were drawn on.
struct BoxSet : rt::data::Annotations {
  BoxSet(Split split, const VitDetOptions& own, const Options& options)
      : path(split == Split::train ? options.train_data : options.val_data),
        validates_(split == Split::val),
        upright_(own.exif_orientation == "apply") {
    if (path.empty()) return;
    const auto read = is_coco(path) ? rt::data::read_coco : rt::data::read_voc;
    Annotations::operator=(read(path, own.of(split)));
    for (const rt::data::AnnotatedImage& image : images) {
      objects += std::ssize(image.objects);
      bare_images += image.objects.empty() ? 1 : 0;
    }
    rt::require(objects > 0, path, "none of its ", images.size(), " images has a box");
    for (rt::data::AnnotatedImage& image : images) {
      if (!image.size) image.size = size_of(rt::data::read_image_header(image.file), upright_);
    }
  }

  /// Opens every image, so it comes after the checks that need only the annotations.
  void check_images() {
    for (const rt::data::AnnotatedImage& image : images) check_image(image);
  }

  rt::Size2d frame(Index sample) const { return *images[sample].size; }

  rt::data::Image read_image(Index sample, Index channels) const {
    return rt::data::read_image(images[sample].file,
                                {.channels = channels, .apply_exif_orientation = upright_});
  }

  std::uint32_t checksum(Split split) const {
    std::uint32_t sum = 0;
    for (const rt::data::AnnotatedImage& image : images) {
      sum = checksum_of(image.file.filename().string(), sum);
      if (split == Split::val) sum = with_size_of(image.file, sum);
      for (const rt::LabeledBox& object : image.objects) {
        const auto [left, top, right, bottom] = object.box;
        sum = checksum_of(std::array{left, top, right, bottom, static_cast<double>(object.label)},
                          sum);
      }
    }
    return sum;
  }

  std::string description() const {
    if (path.empty()) return "";
    return join("boxes       ", objects, " in ", path, "; images with no object: ", bare_images,
                validates_ ? "; missed in the AP for zero area: " : "; left out for zero area: ",
                empty_boxes, '\n') +
           note(turned_, "that EXIF turns",
                upright_
                    ? "their boxes are taken as drawn on the upright image (see --exif-orientation)"
                    : "their boxes are taken as drawn on the stored pixels") +
           note(scaled_, "of another size than the annotations state", "their boxes are scaled");
  }

  std::string path;
  Index objects = 0;
  Index bare_images = 0;

 private:
  /// Counts some images, and names the first few.
  struct ImageList {
    Index count = 0;
    std::string names{};

    void add(const rt::data::AnnotatedImage& image) {
      if (++count <= 3) names += (count > 1 ? ", " : "") + image.file.string();
    }
  };

  static std::string note(const ImageList& list, const char* which, const char* outcome) {
    if (list.count == 0) return "";
    return join("            images ", which, ": ", list.count, ", such as ", list.names, "; ",
                outcome, '\n');
  }

  static bool same_proportions(rt::Size2d a, rt::Size2d b) {
    const auto skew =
        static_cast<double>(a.height * b.width) / static_cast<double>(a.width * b.height);
    return std::abs(skew - 1) < 0.03;
  }

  static rt::Size2d size_of(const rt::data::ImageHeader& header, bool upright) {
    return upright ? header.upright_size() : header.size;
  }

  /// A file may have been scaled since it was annotated, but not turned or cut.
  void check_image(const rt::data::AnnotatedImage& image) {
    const rt::data::ImageHeader header = rt::data::read_image_header(image.file);
    const rt::Size2d own = size_of(header, upright_);
    const rt::Size2d otherwise = size_of(header, !upright_);
    const rt::Size2d stated = *image.size;
    const char* remedy =
        upright_ ? "; if they were drawn on the stored pixels, give --exif-orientation ignore"
                 : "; if they were drawn on the upright image, give --exif-orientation apply";
    rt::require(same_proportions(own, stated), image.file.string(),
                upright_ ? "upright" : "as stored", " it is ", own,
                " (height x width), but its boxes are for ", stated,
                same_proportions(otherwise, stated) ? remedy : "");
    if (header.orientation != 1) turned_.add(image);
    if (stated != own) scaled_.add(image);
  }

  bool validates_;
  bool upright_;
  ImageList turned_;
  ImageList scaled_;
};

}  // namespace trainer
