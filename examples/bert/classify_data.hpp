// The samples of --task classify.
#pragma once

#include <array>
#include <span>
#include <string>
#include <vector>

#include "../common/classes.hpp"
#include "text_table.hpp"

namespace trainer {

/// A text, or a pair that the model reads as one, with a class.
class ClassifyData final : public Data<LabelledTexts> {
 public:
  ClassifyData(const Vocabulary& vocabulary, const rt::models::BertConfig& config,
               const BertOptions& own, const Options& options)
      : ClassifyData(vocabulary, config, read_tables(own, options), options) {}

  const Classes& classes() const { return classes_; }

  Index size(Split split) const override { return std::ssize(set(split).labels); }

  LabelledTexts prepare(Split split, Samples samples, Index /*epoch*/) const override {
    LabelledTexts batch{packed(set(split).texts, samples), {}};
    for (const Index sample : samples) batch.labels.push_back(set(split).labels[sample]);
    return batch;
  }

  std::string objective() const override { return classes_.objective(); }
  std::vector<std::string> class_names() const override { return classes_.names(); }
  std::string new_head() const override { return classes_.has_new_head() ? "classifier.*" : ""; }
  Files preprocessing() const override { return vocabulary_.files; }

  std::uint32_t checksum() const override {
    return token_checksum(sets_[0].texts, checksum_of(sets_[0].labels));
  }

  std::string description() const override {
    return classes_.description() +
           truncation({&sets_[0].texts, &sets_[1].texts}, vocabulary_.max_length);
  }

 private:
  struct Set {
    Encodings texts;
    std::vector<Index> labels;
  };

  ClassifyData(const Vocabulary& vocabulary, const rt::models::BertConfig& config,
               const std::array<TextTable, 2>& tables, const Options& options)
      : vocabulary_(vocabulary),
        classes_(count_labels(tables), classifier_classes(config, options), options,
                 {.in_table = true}),
        sets_{encode(tables[0]), encode(tables[1])} {}

  static std::array<TextTable, 2> read_tables(const BertOptions& own, const Options& options) {
    std::array tables{TextTable(options.train_data, own), TextTable(options.val_data, own)};
    rt::require(tables[0].has_pairs() == tables[1].has_pairs() || tables[0].size() == 0 ||
                    tables[1].size() == 0,
                options.val_data, "only one of it and the training set has pairs of texts");
    return tables;
  }

  static LabelCounts count_labels(const std::array<TextTable, 2>& tables) {
    LabelCounts counts;
    for (const Split split : {Split::train, Split::val}) {
      const TextTable& table = tables[split == Split::train ? 0 : 1];
      for (Index row = 0; row < table.size(); ++row) {
        counts.add(split, table.label(row), [&] { return table.place(row); });
      }
    }
    return counts;
  }

  Set encode(const TextTable& table) const {
    vocabulary_.require_room(table.has_pairs());
    Set set;
    for (Index row = 0; row < table.size(); ++row) {
      set.texts.push_back(table.has_pairs()
                              ? vocabulary_.encode(table.text(0, row), table.text(1, row))
                              : vocabulary_.encode(table.text(0, row)));
      set.labels.push_back(classes_.id(table.label(row)));
    }
    return set;
  }

  const Set& set(Split split) const { return sets_[split == Split::train ? 0 : 1]; }

  const Vocabulary& vocabulary_;
  Classes classes_;
  std::array<Set, 2> sets_;
};

}  // namespace trainer
