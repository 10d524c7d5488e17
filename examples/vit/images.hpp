// Labelled images as batches, prepared as the model's preprocessor_config.json says.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include <retape/data/image_processor_config.hpp>

#include "../common/classes.hpp"
#include "../common/data.hpp"
#include "classification.hpp"
#include "flags.hpp"
#include "image_set.hpp"

namespace trainer {

class Images final : public Data<ImageBatch> {
 public:
  Images(const rt::models::VitConfig& config, const VitOptions& own, const Options& options)
      : sets_{ImageSet(options.train_data), ImageSet(options.val_data),
              ImageSet::unlabelled(options.predict)},
        classes_(count_labels(), classifier_classes(config, options), options),
        channels_(config.num_channels),
        augmentation_(own.augmentation),
        augmented_(!options.no_augment && size(Split::train) > 0 && !set(Split::train).is_idx()),
        seed_(options.seed) {
    const ImageSet& reference = set(size(Split::train) > 0 ? Split::train : Split::val);
    rt::Size2d size = config.image_size;
    if (!model_is_folder(options) && reference.is_idx()) {
      size = {reference.idx.shape[1], reference.idx.shape[2]};
      adopt(reference.idx);
    } else if (rt::data::has_image_processor(options.model)) {
      processor_ = rt::data::read_image_processor(options.model);
      if (config.is_dinov2()) size = image_size();  // its config has the size of its pretraining
      source_ = "as " + settings_file + " says";
      if (own.image_size.value_or(size) != image_size()) source_ += " but for the size";
    }
    size = own.image_size.value_or(size);
    if (size != image_size()) processor_.set_output_size(size);
    processor_.set_channels(channels_);
    for (const ImageSet& each : sets_) {
      rt::require(!each.is_idx() || each.idx.shape[3] <= channels_, each.path,
                  "its images are in colour, but the model takes one channel");
    }
  }

  const Classes& classes() const { return classes_; }
  Index channels() const { return channels_; }
  rt::Size2d image_size() const { return {processor_.height(), processor_.width()}; }

  Index size(Split split) const override { return std::ssize(set(split).labels); }

  Index image_values() const override {
    return channels_ * processor_.height() * processor_.width();
  }

  ImageBatch prepare(Split split, Samples samples, Index epoch) const override {
    const ImageSet& from = set(split);
    ImageBatch batch;
    for (const Index sample : samples) {
      const std::span pixels = add_image(batch, samples.size());
      const rt::data::Image image = from.image(sample, channels_);
      if (split == Split::train && augmented_) {
        rt::data::SampleRandom random(seed_, epoch, sample);
        processor_.prepare(image, augmentation_, random, pixels);
      } else {
        processor_.prepare(image, pixels);
      }
      batch.labels.push_back(classes_.id(from.classes[from.labels[sample]]));
    }
    return batch;
  }

  rt::train::Dataset<ImageBatch> to_predict() const override {
    const auto prepare_images = [this](Samples samples, Index /*epoch*/) {
      ImageBatch batch;
      for (const Index sample : samples) {
        const std::span pixels = add_image(batch, samples.size());
        batch.samples.push_back(sample);
        batch.errors.emplace_back();
        try {
          processor_.prepare(sets_[2].image(sample, channels_), pixels);
        } catch (const rt::Error& error) {
          std::ranges::fill(pixels, 0);
          batch.errors.back() = error.what();
        }
      }
      return batch;
    };
    return {.size = sets_[2].size(), .batch = prepare_images};
  }

  nlohmann::json prediction(const ImageBatch& batch, std::size_t row,
                            const nlohmann::json& logits) const override {
    const Index sample = batch.samples[row];
    nlohmann::json line;
    line["image"] = sets_[2].is_idx() ? nlohmann::json(sample)
                                      : nlohmann::json(sets_[2].folder.files[sample].string());
    return with_class(std::move(line), logits, batch.errors[row], classes_.names());
  }

  std::string objective() const override { return classes_.objective(); }
  std::vector<std::string> class_names() const override { return classes_.names(); }
  std::string new_head() const override { return classes_.has_new_head() ? "classifier.*" : ""; }
  std::uint32_t checksum(Split split) const override { return set(split).checksum(split); }
  Files preprocessing() const override { return {{settings_file, to_json(processor_)}}; }

  std::string description() const override {
    const Index ignored = sets_[0].folder.ignored + sets_[1].folder.ignored;
    return classes_.description() + "images      " + std::to_string(processor_.height()) + 'x' +
           std::to_string(processor_.width()) + ", " + source_ +
           (augmented_ ? join(", augmented with --crop-scale ", augmentation_.crop_scale[0],
                              " --flip ", augmentation_.flip_probability)
                       : "") +
           (ignored > 0 ? "; other files passed over: " + std::to_string(ignored) : "") + '\n';
  }

 private:
  static inline const std::string settings_file = "preprocessor_config.json";

  const ImageSet& set(Split split) const { return sets_[split == Split::train ? 0 : 1]; }

  /// Returns the place for the next image of a batch that will have `count` of them.
  std::span<float> add_image(ImageBatch& batch, std::size_t count) const {
    auto& values = batch.pixels.values;
    values.reserve(count * image_values());
    values.resize(values.size() + image_values());
    return std::span(values).last(image_values());
  }

  LabelCounts count_labels() const {
    LabelCounts counts;
    for (const Split split : {Split::train, Split::val}) set(split).count_labels(split, counts);
    return counts;
  }

  /// A preset takes the channels of IDX images, each with mean 0 and, unless flat, deviation 1.
  void adopt(const rt::data::IdxImages& images) {
    channels_ = images.shape[3];
    source_ = "standardised";
    processor_.image_mean.clear();
    processor_.image_std.clear();
    const auto count = static_cast<double>(images.shape.slice(0, 3).numel());
    for (Index channel = 0; channel < channels_; ++channel) {
      Index sum = 0;
      Index squares = 0;
      for (Index i = channel; i < std::ssize(images.pixels); i += channels_) {
        sum += images.pixels[i];
        squares += images.pixels[i] * images.pixels[i];
      }
      const double mean = static_cast<double>(sum) / count;
      const double variance = static_cast<double>(squares) / count - mean * mean;
      processor_.image_mean.push_back(mean / 255);
      processor_.image_std.push_back((variance > 1e-6 ? std::sqrt(variance) : 1) / 255);
    }
  }

  std::array<ImageSet, 3> sets_;  ///< the last is that of --predict
  Classes classes_;
  Index channels_;
  rt::data::ImageProcessor processor_;
  std::string source_ = "scaled to [-1, 1]";
  rt::data::Augmentation augmentation_;
  bool augmented_;
  std::uint64_t seed_;
};

}  // namespace trainer
