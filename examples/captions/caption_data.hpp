// What CLIP's and BLIP-2's data have in common.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>

#include "../common/image_input.hpp"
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
        files_(std::move(text_files)) {
    files_.merge(images.files());
  }

  Index size(Split split) const final { return set(split).size(); }
  bool shuffles_itself() const final { return set(Split::train).is_stream(); }
  Index image_values() const final { return images.shape(1).numel(); }
  std::uint32_t checksum() const final { return set(Split::train).checksum(); }
  Files preprocessing() const final { return files_; }

  std::string description() const override {
    return sets_[0].description() + sets_[1].description() + images.description();
  }

  const ImageInput images;

 protected:
  const CaptionSet& set(Split split) const { return sets_[split == Split::train ? 0 : 1]; }

 private:
  std::array<CaptionSet, 2> sets_;
  Files files_;
};

}  // namespace trainer
