// The images of one split or of --predict, from folders or from an IDX file.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <retape/data/idx.hpp>
#include <retape/data/image_folder.hpp>
#include <retape/data/image_processor.hpp>
#ifdef RETAPE_USE_IMAGES
#include <retape/data/image.hpp>
#endif

#include "../common/data.hpp"
#include "../common/labels.hpp"

namespace trainer {

struct ImageSet {
  /// An empty `path` gives no images.
  explicit ImageSet(std::string source) : path(std::move(source)) {
    if (path.empty()) return;
    if (std::filesystem::is_directory(path)) {
      require_decoder("a folder");
      folder = rt::data::read_image_folder(path);
      classes = folder.classes;
      labels = folder.labels;
      return;
    }
    idx = rt::data::read_idx_images(path);
    check_idx();
    labels.assign(idx.labels.begin(), idx.labels.end());
    for (Index label = 0; label <= std::max<Index>(std::ranges::max(labels), 1); ++label) {
      classes.push_back(std::to_string(label));
    }
  }

  /// All images in and under a folder, one image, or an IDX file, which has "idx" or "ubyte" in its
  /// name.
  static ImageSet unlabelled(const std::string& path) {
    ImageSet set("");
    set.path = path;
    if (path.empty()) return set;
    rt::require(std::filesystem::exists(path), "--predict", path, " does not exist");
    const std::string name = std::filesystem::path(path).filename().string();
    if (std::filesystem::is_directory(path)) {
      set.require_decoder("a folder");
      set.folder.files = rt::data::list_images(path);
    } else if (name.find("idx") != std::string::npos || name.find("ubyte") != std::string::npos) {
      rt::data::IdxArray array = rt::data::read_idx(path);
      const rt::Shape& shape = array.shape;
      rt::require((shape.rank() == 3 || shape.rank() == 4) && shape.numel() > 0, path, "its shape ",
                  shape, " is not that of images");
      set.idx.shape = {shape[0], shape[1], shape[2], shape.rank() == 4 ? shape[3] : 1};
      set.idx.pixels = std::move(array.values);
      set.check_idx();
    } else {
      set.require_decoder("no IDX file");
      set.folder.files = {path};
    }
    return set;
  }

  bool is_idx() const { return !idx.pixels.empty(); }
  Index size() const { return is_idx() ? idx.shape[0] : std::ssize(folder.files); }

  void count_labels(Split split, LabelCounts& counts) const {
    std::vector<Index> sizes(classes.size());
    for (const Index label : labels) ++sizes[label];
    for (std::size_t k = 0; k < classes.size(); ++k) {
      const auto place = [&] {
        return is_idx() ? path : (std::filesystem::path(path) / classes[k]).string();
      };
      counts.add(split, classes[k], place, sizes[k]);
    }
  }

  /// An IDX image keeps its own channels.
  rt::data::Image image(Index sample, [[maybe_unused]] Index channels) const {
#ifdef RETAPE_USE_IMAGES
    if (!is_idx()) return rt::data::read_image(folder.files[sample], {.channels = channels});
#endif
    const Index bytes = idx.shape.numel() / idx.shape[0];
    const auto pixels = std::span(idx.pixels).subspan(sample * bytes, bytes);
    return {idx.shape[1], idx.shape[2], idx.shape[3], {pixels.begin(), pixels.end()}};
  }

  /// It covers a folder's file names but not its pixels, so that a damaged file can be replaced.
  std::uint32_t checksum(Split split) const {
    std::uint32_t sum = checksum_of(labels, checksum_of(idx.pixels));
    for (const auto& file : folder.files) {
      sum = checksum_of(file.filename().string(), sum);
      if (split == Split::val) sum = with_size_of(file, sum);
    }
    return sum;
  }

  std::string path;
  std::vector<std::string> classes;
  std::vector<Index> labels;  ///< places in `classes`
  rt::data::ImageFolder folder;
  rt::data::IdxImages idx;

 private:
  void require_decoder([[maybe_unused]] const char* kind) const {
#ifndef RETAPE_USE_IMAGES
    fail(path, "it is ", kind,
         ", but this train_vit was built without the component images "
         "(libvips) and reads only IDX files; run ./setup.sh and build again");
#endif
  }

  void check_idx() const {
    rt::require(idx.shape[3] == 1 || idx.shape[3] == 3, path, "its images have ", idx.shape[3],
                " channels, not 1 or 3");
  }
};

}  // namespace trainer
