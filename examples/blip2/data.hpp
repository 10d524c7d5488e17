// train_blip2's batches, measures and captions.json.
#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <retape/data/text_file.hpp>

#include "../captions/caption_data.hpp"
#include "task.hpp"
#include "texts.hpp"

namespace trainer {

class Blip2Data final : public CaptionData<CaptionBatch> {
 public:
  Blip2Data(Index image_size, const Blip2Texts& texts, const Blip2Options& own,
            const Options& options)
      : CaptionData({rt::data::default_image_processor("Blip"), image_size, 3, own, options},
                    texts.files, own, options),
        texts_(texts),
        decoder_(describe_decoder(own, options)) {}

  CaptionBatch prepare(Split split, Samples samples, Index epoch) const override {
    CaptionBatch batch;
    std::vector<std::vector<Index>> rows;
    set(split).read(samples, epoch, 3, [&](const CaptionedImage& pair) {
      images.append(pair.image, split, epoch, pair.sample, batch.pixels.values);
      if (split == Split::val && pair.sample == pair.first_of_image) {
        batch.to_caption.push_back(std::ssize(rows));
        batch.image_ids.push_back(pair.image_id);
      }
      const std::vector<Index> caption = texts_.caption(pair.caption);
      batch.successors.insert(batch.successors.end(), caption.begin(), caption.end());
      rows.push_back(texts_.prompt);
      rows.back().insert(rows.back().end(), caption.begin(), caption.end() - 1);
    });
    batch.ids = rt::data::pad_rows(rows, texts_.end);
    for (Index row = 0; row < batch.ids.rows; ++row) {
      for (Index column = std::ssize(texts_.prompt) - 1; column < std::ssize(rows[row]); ++column) {
        batch.positions.push_back(row * batch.ids.length + column);
      }
    }
    return batch;
  }

  nlohmann::json prediction(const CaptionBatch& batch, std::size_t row,
                            const nlohmann::json& tokens) const override {
    nlohmann::json line = batch.to_predict[row].line("caption", tokens);
    if (!line.contains("error")) line["caption"] = text_of(tokens);
    return line;
  }

  double items_per_sample() const override { return 12; }

  Scalars measures(const Totals& totals) const override {
    const nlohmann::json captions = totals.records("captions");
    std::set<nlohmann::json> distinct;
    for (const nlohmann::json& caption : captions) distinct.insert(caption["tokens"]);
    return {accuracy(totals),
            {"distinct_captions",
             static_cast<double>(distinct.size()) / static_cast<double>(captions.size())}};
  }

  Results results() const override {
    return {{"captions.json", std::bind_front(&Blip2Data::coco_results, this)}};
  }

  std::string objective() const override { return "captioning"; }
  std::string description() const override { return CaptionData::description() + decoder_; }

 private:
  std::string text_of(const nlohmann::json& tokens) const {
    return std::string(rt::data::trim(texts_.tokenizer().decode(tokens.get<std::vector<Index>>())));
  }

  /// The captions in the format of COCO's results.
  std::string coco_results(const Totals& totals) const {
    nlohmann::json captions = totals.records("captions");
    for (nlohmann::json& entry : captions) {
      entry = {{"image_id", entry["image_id"]}, {"caption", text_of(entry["tokens"])}};
    }
    return listed(captions);
  }

  static std::string describe_decoder(const Blip2Options& own, const Options& options) {
    const bool random = own.language_model.empty() && !model_has_weights(options);
    std::string text = own.train_decoder ? "decoder     trained" : "decoder     frozen";
    if (!own.language_model.empty()) text += ", from " + own.language_model;
    if (random && !own.train_decoder)
      text += " at random; see --language-model and --train-decoder";
    return text + '\n';
  }

  const Blip2Texts& texts_;
  std::string decoder_;
};

}  // namespace trainer
