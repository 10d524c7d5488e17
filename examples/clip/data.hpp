#pragma once

#include <span>
#include <string>
#include <utility>

#include "../captions/caption_data.hpp"
#include "retrieval.hpp"
#include "task.hpp"
#include "texts.hpp"

namespace trainer {

class ClipData final : public CaptionData {
 public:
  ClipData(const rt::models::ClipVisionConfig& vision, const ClipTexts& texts,
           const ClipOptions& own, const Options& options)
      : CaptionData({usual_processor("CLIP"), vision.image_size, vision.num_channels, own, options},
                    texts.files, own, options, !texts.class_prompts.empty()),
        texts_(texts) {}

  Batch prepare(Split split, std::span<const Index> samples, Index epoch) const override {
    PairBatch batch;
    set(split).read(samples, epoch, images.channels(), [&](const CaptionedImage& pair) {
      images.append(pair.image, split, epoch, pair.sample, batch.pixels);
      if (!pair.label.empty()) batch.labels.push_back(class_of(pair));
      batch.texts.push_back(pair.caption.empty() ? texts_.class_prompts[class_of(pair)][0]
                                                 : texts_.encode(pair.caption));
      if (split == Split::val) batch.findings.push_back({pair.first_of_image, batch.texts.back()});
    });
    return {std::ssize(samples), std::move(batch)};
  }

  Scalars measures(const Sums& sums) const override {
    Scalars all = retrieval_measures(sums);
    if (!texts_.class_prompts.empty()) all.insert(all.begin() + 1, Data::measures(sums).front());
    return all;
  }

  std::string objective() const override { return "matching images and captions"; }

 private:
  Index class_of(const CaptionedImage& pair) const {
    const Index classes = std::ssize(texts_.class_prompts);
    const Index label = rt::detail::natural_number(pair.label).value_or(classes);
    rt::require(label < classes, pair.place, "its class is '", pair.label.substr(0, 80),
                "', but --class-names has the numbers 0 to ", classes - 1);
    return label;
  }

  const ClipTexts& texts_;
};

}  // namespace trainer
