// The samples of --task siamese.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include <retape/data/number.hpp>

#include "pooling.hpp"
#include "spearman.hpp"
#include "text_table.hpp"

namespace trainer {

/// Two texts, and how alike they are, from 0 to 1.
class SiameseData final : public Data<ScoredPairs> {
 public:
  SiameseData(const Vocabulary& vocabulary, const BertSettings& task, const BertOptions& own,
              const Options& options)
      : vocabulary_(vocabulary),
        pooling_(task.pooling),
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
    files_.insert(vocabulary.files.begin(), vocabulary.files.end());
  }

  Index size(Split split) const override { return std::ssize(set(split).scores); }

  ScoredPairs prepare(Split split, Samples samples, Index /*epoch*/) const override {
    const Set& from = set(split);
    ScoredPairs batch{packed(from.first, samples), packed(from.second, samples), {}};
    for (const Index sample : samples) batch.scores.push_back(from.scores[sample]);
    return batch;
  }

  Scalars measures(const Totals& totals) const override {
    return {{"spearman", spearman(totals.gathered("cosines"), totals.gathered("scores"))}};
  }

  std::string objective() const override { return "similarity with pooling " + name_of(pooling_); }

  std::uint32_t checksum() const override {
    const Set& train = sets_[0];
    return token_checksum(train.first, token_checksum(train.second, checksum_of(train.scores)));
  }

  std::string description() const override {
    return truncation({&sets_[0].first, &sets_[0].second, &sets_[1].first, &sets_[1].second},
                      vocabulary_.max_length) +
           "pooling     " + name_of(pooling_) + '\n';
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
      const double score = rt::data::parse_number(table.label(row)).value_or(-1);
      table.check(score >= 0 && score <= 1, row, "the label '", table.label(row).substr(0, 40),
                  "' is not a number from 0 to 1");
      set.first.push_back(vocabulary_.encode(table.text(0, row)));
      set.second.push_back(vocabulary_.encode(table.text(1, row)));
      set.scores.push_back(static_cast<float>(score));
    }
    return set;
  }

  const Set& set(Split split) const { return sets_[split == Split::train ? 0 : 1]; }

  const Vocabulary& vocabulary_;
  Pooling pooling_;
  Files files_;
  std::array<Set, 2> sets_;
};

}  // namespace trainer
