// One split's pairs of an image and a caption, from WebDataset shards or from COCO's JSON.
#pragma once

#include <nlohmann/json.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <retape/data/brace_pattern.hpp>
#include <retape/data/image.hpp>
#include <retape/data/number.hpp>

#include "../common/data.hpp"
#include "flags.hpp"

namespace trainer {

struct CaptionedImage {
  Index sample;
  rt::data::Image image;
  std::string caption;
  std::optional<Index> label;
  nlohmann::json image_id;
  Index first_of_image;  ///< the first sample that has this image, in an unshuffled set
};

class CaptionSet {
 public:
  /// With `classes`, samples need the number of one, but no caption.
  CaptionSet(Split split, const CaptionOptions& own, const Options& options, Index classes = 0)
      : path_(split == Split::train ? options.train_data : options.val_data) {
    if (path_.empty()) return;
    const bool labelled = classes > 0;
    if (is_coco(path_)) {
      rt::require(!labelled, path_, "COCO's captions have no classes; give shards with .cls files");
      open_coco(own.of(split));
    } else {
      open_shards(labelled, own.caption_lines == "split",
                  {.shuffle = split == Split::train && options.shuffle,
                   .shuffle_buffer = own.shuffle_buffer,
                   .seed = options.seed,
                   .check_texts = [classes](const rt::data::ShardSample& sample) {
                     check_class(sample, classes);
                   }});
    }
    rt::require(size() > 0, path_, "it has no image with a ", labelled ? "class" : "caption",
                skipped_.empty() ? "" : "; skipped: ", skipped_);
  }

  Index size() const { return shards_ ? shards_->size() : std::ssize(pairs_); }
  bool is_stream() const { return shards_ != nullptr; }

  void read(std::span<const Index> samples, Index epoch, Index channels,
            const std::function<void(const CaptionedImage&)>& use) const {
    if (!shards_) {
      for (const Index sample : samples) {
        const auto [number, caption] = pairs_[sample];
        const rt::data::AnnotatedImage& image = coco_.images[number];
        use({sample, rt::data::read_image(image.file, {.channels = channels}),
             image.captions[caption], std::nullopt, id_json(image.id), sample - caption});
      }
      return;
    }
    auto sample = samples.begin();
    for (const auto& found : shards_->read(epoch, samples)) {
      const std::string place = found->shard + ": " + found->key;
      const auto bytes = std::as_bytes(std::span(found->fields[0]));
      use({*sample, rt::data::decode_image(bytes, place, {.channels = channels}), found->fields[1],
           label_of(*found), found->key, *sample - found->line});
      ++sample;
    }
  }

  std::uint32_t checksum(Split split) const {
    std::uint32_t sum = shards_ ? shards_->checksum() : 0;
    for (const auto& [image, caption] : pairs_) {
      sum = checksum_of(coco_.images[image].captions[caption], sum);
      if (split == Split::val) sum = with_size_of(coco_.images[image].file, sum);
    }
    return sum;
  }

  std::string description() const {
    return (skipped_.empty() ? "" : "skipped     in " + path_ + ": " + skipped_ + '\n') +
           multiline_;
  }

 private:
  static std::optional<Index> label_of(const rt::data::ShardSample& sample) {
    return sample.fields.size() > 2 ? rt::data::parse_index(sample.fields[2]) : std::nullopt;
  }

  static void check_class(const rt::data::ShardSample& sample, Index classes) {
    if (classes == 0 || label_of(sample).value_or(classes) < classes) return;
    throw rt::Error(join(sample.shard, ": ", sample.key, ": its class is '",
                         sample.fields[2].substr(0, 80),
                         "', but --class-names has the numbers 0 to ", classes - 1));
  }

  void note_skipped(Index count, const std::string& what) {
    if (count > 0) skipped_ += join(skipped_.empty() ? "" : "; ", count, ' ', what);
  }

  void open_coco(const rt::data::AnnotationOptions& where) {
    coco_ = rt::data::read_coco(path_, where);
    Index bare = 0;
    for (Index image = 0; image < std::ssize(coco_.images); ++image) {
      const Index captions = std::ssize(coco_.images[image].captions);
      for (Index caption = 0; caption < captions; ++caption) pairs_.emplace_back(image, caption);
      bare += captions == 0 ? 1 : 0;
    }
    note_skipped(bare, "without a caption");
    note_skipped(coco_.blank_captions, "with a blank caption");
  }

  void open_shards(bool labelled, bool split_lines, const rt::data::WebDatasetOptions& order) {
    rt::require(!std::filesystem::is_directory(path_) && path_.find('*') == std::string::npos,
                path_, "name the shards, as in 'data/{000..127}.tar', or COCO's JSON");
    std::vector<rt::data::ShardField> fields{
        {.extensions = {"jpg", "jpeg", "png", "webp", "gif", "bmp", "tif", "tiff", "jpe", "jfif",
                        "ppm", "pgm", "pnm", "avif", "heic", "heif"}},
        {.extensions = {"txt", "text", "caption"},
         .is_text = true,
         .required = !labelled,
         .split_lines = split_lines}};
    if (labelled) fields.push_back({.extensions = {"cls"}, .is_text = true});
    shards_ = std::make_unique<rt::data::WebDataset>(rt::data::expand_braces(path_), fields, order);
    const std::vector<std::string> names{"an image", "a caption", "a class"};
    for (std::size_t k = 0; k < fields.size(); ++k) {
      const auto& [count, example] = shards_->skipped()[k];
      note_skipped(
          count, "without " + names[k] + " (." + fields[k].extensions[0] + "), such as " + example);
    }
    note_skipped(shards_->strays().count,
                 "with a second dot in the name, such as " + shards_->strays().example);
    if (const auto& [count, example] = shards_->multiline()[1]; count > 0) {
      multiline_ = join(
          "captions    in ", path_, ": ", count, " with several lines, such as ", example, "; ",
          split_lines ? "each line is a caption"
                      : "each is one caption (--caption-lines split makes one of each line)",
          '\n');
    }
  }

  std::string path_;
  std::unique_ptr<rt::data::WebDataset> shards_;
  rt::data::Annotations coco_;
  std::vector<std::pair<Index, Index>> pairs_;  ///< the numbers of an image and of its caption
  std::string skipped_;
  std::string multiline_;
};

}  // namespace trainer
