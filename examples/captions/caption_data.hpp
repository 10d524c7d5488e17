// What CLIP's and BLIP-2's data have in common.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "../common/unlabelled_images.hpp"
#include "caption_set.hpp"

namespace trainer {

template <CountedBatch Batch>
class CaptionData : public Data<Batch> {
 public:
  CaptionData(ImageInput input, Files text_files, const CaptionOptions& own, const Options& options,
              Index classes = 0)
      : images(std::move(input)),
        sets_{CaptionSet(Split::train, own, options),
              CaptionSet(Split::val, own, options, classes)},
        unlabelled_(options),
        files_(std::move(text_files)) {
    files_.merge(images.files());
  }

  Index size(Split split) const final { return set(split).size(); }
  bool shuffles_itself() const final { return set(Split::train).is_stream(); }
  Index image_values() const final { return images.shape(1).numel(); }
  std::uint32_t checksum(Split split) const final { return set(split).checksum(split); }
  Files preprocessing() const final { return files_; }

  rt::train::Dataset<Batch> to_predict() const final {
    return {.size = unlabelled_.size(), .batch = [this](Samples samples, Index /*epoch*/) {
              Batch batch;
              batch.to_predict = unlabelled_.read(samples, images, batch.pixels.values);
              return batch;
            }};
  }

  std::string description() const override {
    return sets_[0].description() + sets_[1].description() + images.description();
  }

  const ImageInput images;

 protected:
  const CaptionSet& set(Split split) const { return sets_[split == Split::train ? 0 : 1]; }

 private:
  std::array<CaptionSet, 2> sets_;
  UnlabelledImages unlabelled_;
  Files files_;
};

}  // namespace trainer
