// train_clip's batches and measures.
#pragma once

#include <span>
#include <string>
#include <utility>

#include "../captions/caption_data.hpp"
#include "../common/retrieval.hpp"
#include "task.hpp"
#include "texts.hpp"

namespace trainer {

class ClipData final : public CaptionData<PairBatch> {
 public:
  ClipData(const rt::models::ClipVisionConfig& vision, const ClipTexts& texts,
           const ClipOptions& own, const Options& options)
      : CaptionData({rt::data::default_image_processor("CLIP"), vision.image_size,
                     vision.num_channels, own, options},
                    texts.files, own, options, std::ssize(texts.class_prompts)),
        texts_(texts) {}

  PairBatch prepare(Split split, Samples samples, Index epoch) const override {
    PairBatch batch;
    set(split).read(samples, epoch, images.channels(), [&](const CaptionedImage& pair) {
      images.append(pair.image, split, epoch, pair.sample, batch.pixels.values);
      if (pair.label) batch.labels.push_back(*pair.label);
      batch.texts.push_back(pair.caption.empty() ? texts_.class_prompts[batch.labels.back()][0]
                                                 : texts_.encode(pair.caption));
      if (split == Split::val) batch.keys.push_back({pair.first_of_image, batch.texts.back()});
    });
    return batch;
  }

  Scalars measures(const Totals& totals) const override {
    Scalars all = retrieval_measures(totals, "image_to_text_r", "text_to_image_r");
    if (!texts_.class_prompts.empty()) all.insert(all.begin() + 1, accuracy(totals));
    return all;
  }

  nlohmann::json prediction(const PairBatch& batch, std::size_t row,
                            const nlohmann::json& outputs) const override {
    const ImageToPredict& image = batch.to_predict[row];
    if (!texts_.class_names.empty())
      return with_class(image.line("label", outputs), outputs, image.error, texts_.class_names);
    nlohmann::json line = image.line("embedding", outputs);
    if (!line.contains("error")) line["embedding"] = outputs;
    return line;
  }

  std::string objective() const override { return "matching images and captions"; }

 private:
  const ClipTexts& texts_;
};

}  // namespace trainer
