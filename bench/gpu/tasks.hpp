// A task is a model, one random batch and a loss. torch_tasks.py has their twins.
#pragma once

#include <vector>

#include "bert.hpp"

namespace bench {

struct Classification {
  rt::models::VitForImageClassification<bf16, Cuda> model;
  Values images;
  Indices labels;

  Classification(const rt::models::VitConfig& config, Index batch)
      : model(config),
        images(rt::randn<bf16, Cuda>(
            {batch, config.num_channels, config.image_size.height, config.image_size.width})),
        labels(rt::randint<Index, Cuda>(0, config.num_labels, {batch})) {}

  void visit_batch(const auto& use) const {
    use(images);
    use(labels);
  }

  Values logits() const { return model(images); }
  Loss loss(const Values& logits) const { return rt::cross_entropy(logits, labels); }
};

struct QuestionAnswering {
  Bert model;
  Indices ids, segment_ids;
  rt::models::TokenBatch<Cuda> packed;  ///< the same tokens, as train_bert gives them
  Indices rows;     ///< for each of the ids, its token in `packed`, or the one after the last
  Indices answers;  ///< [batch, 2]: the first and the last token

  /// The sequences' lengths fall evenly from the whole to about a half.
  QuestionAnswering(const BertConfig& config, Index batch, double dropout)
      : model(config, dropout),
        answers(rt::randint<Index, Cuda>(0, config.length / 2, {batch, 2})) {
    const rt::Shape shape{batch, config.length};
    std::vector<Index> words = rt::randint<Index, Cuda>(1, config.vocabulary, shape).to_vector();
    std::vector<Index> segments(words.size());
    std::vector<Index> lengths(batch);
    for (Index row = 0; row < batch; ++row)
      lengths[row] = config.length - row * config.length / (2 * batch);
    packed.offsets = rt::SequenceOffsets::from_lengths(lengths);
    std::vector<Index> places;
    std::vector<Index> tokens;
    for (Index k = 0; k < shape.numel(); ++k) {
      const Index position = k % config.length;
      const Index length = lengths[k / config.length];
      tokens.push_back(position < length ? std::ssize(places) : packed.offsets.tokens());
      if (position < length) places.push_back(k);
      if (position >= length) words[k] = 0;
      segments[k] = position >= config.length / 8 && position < length ? 1 : 0;
    }
    ids = rt::tensor<Index, Cuda>(shape, words);
    segment_ids = rt::tensor<Index, Cuda>(shape, segments);
    const Indices real = rt::tensor<Index, Cuda>({places.size()}, places);
    packed.input_ids = rt::index_select(ids.flatten(), 0, real);
    packed.token_type_ids = rt::index_select(segment_ids.flatten(), 0, real);
    rows = rt::tensor<Index, Cuda>(shape, tokens);
  }

  void visit_batch(const auto& use) const {
    use(ids);
    use(segment_ids);
    use(answers);
  }

  /// Gives [batch, length, 2], with zeros for the padding.
  Values logits() const { return rt::embedding(rows, rt::pad(model(packed), {0, 0, 0, 1})); }

  /// The classes are the positions.
  Loss loss(const Values& logits) const { return rt::cross_entropy(logits, answers); }
};

/// What train_bert does on texts that fill their rows. It has no twin.
struct TextClassification {
  rt::models::BertForSequenceClassification<bf16, Cuda> model;
  rt::models::TokenBatch<Cuda> texts;
  Indices labels;

  TextClassification(const BertConfig& config, Index batch, double dropout)
      : model(model_config(config, dropout)),
        texts{
            .input_ids = rt::randint<Index, Cuda>(1, config.vocabulary, {batch * config.length}),
            .offsets = rt::SequenceOffsets::from_lengths(std::vector<Index>(batch, config.length))},
        labels(rt::randint<Index, Cuda>(0, 2, {batch})) {}

  Values logits() const { return model(texts); }
  Loss loss(const Values& logits) const { return rt::cross_entropy(logits, labels); }
};

}  // namespace bench
