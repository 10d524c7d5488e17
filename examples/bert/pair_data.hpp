// The samples of --task siamese and contrastive.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>
#include <string>
#include <vector>

#include <retape/data/number.hpp>

#include "../common/predictions.hpp"
#include "../common/retrieval.hpp"
#include "correlation.hpp"
#include "pooling.hpp"
#include "text_table.hpp"

namespace trainer {

/// Two texts. For siamese a score from 0 to 1 says how alike they are, and for contrastive they
/// belong together.
class PairData final : public Data<TextPairs> {
 public:
  PairData(const Vocabulary& vocabulary, const BertSettings& task, const BertOptions& own,
           const Options& options)
      : vocabulary_(vocabulary),
        pooling_(task.pooling),
        scored_(own.task == "siamese"),
        unlabelled_(options.predict, own, true),
        normalizes_(std::ranges::count(sentence_stages(options.model), "Normalize",
                                       &SentenceStage::kind) > 0),
        files_(sentence_files(options.model, pooling_, task.config.hidden_size,
                              vocabulary.max_length)),
        sets_{encode(TextTable(options.train_data, own)),
              encode(TextTable(options.val_data, own))} {
    const std::vector<float>& scores = sets_[0].scores;
    if (scores.size() > 1 && std::ranges::min(scores) == std::ranges::max(scores)) {
      fail(options.train_data, "every pair has the label ", scores[0],
           ", which teaches the model to give all texts one similarity; add pairs "
           "that are more or less alike");
    }
    rt::require(scored_ || size(Split::train) != 1, options.train_data,
                "it takes two pairs, so that there is a wrong partner");
    files_.insert(vocabulary.files.begin(), vocabulary.files.end());
  }

  Index size(Split split) const override { return std::ssize(set(split).first); }

  TextPairs prepare(Split split, Samples samples, Index /*epoch*/) const override {
    const Set& from = set(split);
    TextPairs batch{packed(from.first, samples), packed(from.second, samples)};
    for (const Index sample : samples) {
      if (scored_) {
        batch.scores.push_back(from.scores[sample]);
      } else if (split == Split::val) {
        batch.keys.push_back(
            nlohmann::json::array({from.first[sample].ids, from.second[sample].ids}));
      }
    }
    return batch;
  }

  rt::train::Dataset<TextPairs> to_predict() const override {
    return {.size = unlabelled_.size(), .batch = [this](Samples samples, Index /*epoch*/) {
              return TextPairs{unlabelled_.to_predict(samples, vocabulary_)};
            }};
  }

  nlohmann::json prediction(const TextPairs& batch, std::size_t row,
                            const nlohmann::json& embedding) const override {
    nlohmann::json line{{"line", unlabelled_.line(batch.first.samples[row])},
                        {"embedding", nullptr}};
    if (const std::string error = prediction_error(batch.first.errors[row], embedding);
        !error.empty()) {
      line["error"] = error;
      return line;
    }
    const auto values = embedding.get<std::vector<double>>();
    const double norm =
        std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
    const double length = normalizes_ ? std::max(norm, 1e-12) : 1;
    for (const double value : values)
      line["embedding"].push_back(with_float_digits(static_cast<float>(value / length)));
    return line;
  }

  Scalars measures(const Totals& totals) const override {
    if (!scored_) return retrieval_measures(totals, "recall_at_", "reverse_recall_at_");
    return {{"spearman", spearman(totals.gathered("cosines"), totals.gathered("scores"))}};
  }

  std::string objective() const override {
    return join(scored_ ? "similarity" : "retrieval", " with pooling ", name_of(pooling_));
  }

  std::uint32_t checksum(Split split) const override {
    const Set& set = sets_[place_of(split)];
    return token_checksum(set.first, token_checksum(set.second, checksum_of(set.scores)));
  }

  std::string description() const override {
    std::string pooling = "pooling     " + name_of(pooling_) + '\n';
    if (size(Split::train) + size(Split::val) == 0) return pooling;
    return truncation({&sets_[0].first, &sets_[0].second, &sets_[1].first, &sets_[1].second},
                      vocabulary_.max_length) +
           pooling;
  }

  Files preprocessing() const override { return files_; }

 private:
  struct Set {
    Encodings first;
    Encodings second;
    std::vector<float> scores;
  };

  Set encode(const TextTable& table) const {
    Set set;
    for (Index row = 0; row < table.size(); ++row) {
      set.first.push_back(vocabulary_.encode(table.text(0, row)));
      set.second.push_back(vocabulary_.encode(table.text(1, row)));
      if (!scored_) continue;
      const double score = rt::data::parse_number(table.label(row)).value_or(-1);
      table.check(score >= 0 && score <= 1, row, "the label '", table.label(row).substr(0, 40),
                  "' is not a number from 0 to 1");
      set.scores.push_back(static_cast<float>(score));
    }
    return set;
  }

  const Set& set(Split split) const { return sets_[split == Split::train ? 0 : 1]; }

  const Vocabulary& vocabulary_;
  Pooling pooling_;
  bool scored_;
  TextTable unlabelled_;
  bool normalizes_;  ///< whether the model ends in sentence-transformers' Normalize
  Files files_;
  std::array<Set, 2> sets_;
};

}  // namespace trainer
