#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <string>
#include <vector>

#include <retape/data/number.hpp>

#include "../trainer/classes.hpp"
#include "text_table.hpp"

namespace trainer {

/// A text, or a pair that the model reads as one, with a class.
class ClassifyData final : public Data {
 public:
  ClassifyData(const Vocabulary& vocabulary, const rt::models::BertConfig& config,
               const BertOptions& own, const Options& options)
      : ClassifyData(vocabulary, config,
                     {TextTable(options.train_data, own), TextTable(options.val_data, own)},
                     options) {}

  const Classes& classes() const { return classes_; }

  Index size(Split split) const override { return std::ssize(set(split).labels); }

  Batch prepare(Split split, std::span<const Index> samples, Index /*epoch*/) const override {
    LabelledTexts batch{padded(set(split).texts, samples, vocabulary_.pad_id), {}};
    for (const Index sample : samples) batch.labels.push_back(set(split).labels[sample]);
    return {std::ssize(samples), std::move(batch)};
  }

  std::string objective() const override { return classes_.objective(); }
  Files preprocessing() const override { return vocabulary_.files; }

  std::uint32_t checksum() const override {
    return token_checksum(sets_[0].texts, checksum_of(sets_[0].labels));
  }

  std::string description() const override {
    return classes_.description() +
           (has_fractions_ ? "            some are fractions; for scores, see --task siamese\n"
                           : "") +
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
        classes_(labels_in(tables[0]), labels_in(tables[1]), class_names(config.id2label),
                 config.num_labels, options),
        sets_{encode(tables[0]), encode(tables[1])} {
    rt::require(tables[0].has_pairs() == tables[1].has_pairs() || tables[0].size() == 0 ||
                    tables[1].size() == 0,
                options.val_data, "only one of it and the training set has pairs of texts");
    has_fractions_ = std::ranges::any_of(labels_in(tables[0]), [](const std::string& label) {
      return rt::data::parse_number(label) && label.find_first_of(".,") != std::string::npos;
    });
  }

  /// pandas writes 1 as "1.0" once a column has had a gap.
  static std::string class_name(const std::string& label) {
    const std::size_t point = label.find_first_not_of("-0123456789");
    const bool whole = point > 0 && point < label.size() - 1 && label[point] == '.' &&
                       label.find_first_not_of('0', point + 1) == std::string::npos;
    return whole ? label.substr(0, point) : label;
  }

  static std::vector<std::string> class_names(std::vector<std::string> labels) {
    for (std::string& label : labels) label = class_name(label);
    return labels;
  }

  static Classes::Labels labels_in(const TextTable& table) {
    Classes::Labels labels;
    for (Index row = 0; row < table.size(); ++row) labels.insert(class_name(table.label(row)));
    return labels;
  }

  Set encode(const TextTable& table) const {
    vocabulary_.require_room(table.has_pairs());
    Set set;
    for (Index row = 0; row < table.size(); ++row) {
      set.texts.push_back(table.has_pairs()
                              ? vocabulary_.encode(table.text(0, row), table.text(1, row))
                              : vocabulary_.encode(table.text(0, row)));
      set.labels.push_back(classes_.id(class_name(table.label(row))));
    }
    return set;
  }

  const Set& set(Split split) const { return sets_[split == Split::train ? 0 : 1]; }

  const Vocabulary& vocabulary_;
  Classes classes_;
  std::array<Set, 2> sets_;
  bool has_fractions_ = false;
};

}  // namespace trainer
