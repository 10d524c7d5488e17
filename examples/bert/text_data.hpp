// The texts of --task classify, regress and multilabel. Each of those adds its kind of label.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "../common/predictions.hpp"
#include "text_table.hpp"

namespace trainer {

using TextTables = std::array<TextTable, 2>;  ///< of training and of validation

inline TextTables read_text_tables(const BertOptions& own, const Options& options) {
  return {TextTable(options.train_data, own), TextTable(options.val_data, own)};
}

/// A sample is a text, or a pair that the model reads as one.
class TextData : public Data<LabelledTexts> {
 public:
  Index size(Split split) const final { return std::ssize(texts_[place_of(split)]); }
  Files preprocessing() const final { return vocabulary_.files; }

  LabelledTexts prepare(Split split, Samples samples, Index /*epoch*/) const final {
    LabelledTexts batch{packed(texts_[place_of(split)], samples)};
    for (const Index sample : samples) add_label(batch, place_of(split), sample);
    return batch;
  }

  rt::train::Dataset<LabelledTexts> to_predict() const final {
    return {.size = unlabelled_.size(), .batch = [this](Samples samples, Index /*epoch*/) {
              return LabelledTexts{unlabelled_.to_predict(samples, vocabulary_)};
            }};
  }

  nlohmann::json prediction(const LabelledTexts& batch, std::size_t row,
                            const nlohmann::json& outputs) const final {
    return answer({{"line", unlabelled_.line(batch.texts.samples[row])}}, outputs,
                  prediction_error(batch.texts.errors[row], outputs));
  }

  /// Gives the model the task's outputs.
  virtual void configure(BertSettings& settings) const = 0;
  virtual bool keeps_trained_head() const = 0;

 protected:
  TextData(const Vocabulary& vocabulary, const TextTables& tables, const BertOptions& own,
           const Options& options)
      : vocabulary_(vocabulary), unlabelled_(options.predict, own, true) {
    const TextTable& first = tables[tables[0].size() > 0 ? 0 : 1];
    const auto check = [&](const TextTable& table, const std::string& path) {
      rt::require(table.has_pairs() == first.has_pairs() || table.size() == 0 || first.size() == 0,
                  path, "only one of it and the ",
                  &first == tables.data() ? "training" : "validation", " set has pairs of texts");
      vocabulary.require_room(table.has_pairs());
    };
    check(tables[0], options.train_data);
    check(tables[1], options.val_data);
    check(unlabelled_, options.predict);
    for (std::size_t set = 0; set < tables.size(); ++set) {
      for (Index row = 0; row < tables[set].size(); ++row)
        texts_[set].push_back(tables[set].encode(row, vocabulary));
    }
  }

  virtual void add_label(LabelledTexts& batch, std::size_t set, Index sample) const = 0;

  /// Completes a `line` from the model's outputs. They mean nothing if there is an `error`.
  virtual nlohmann::json answer(nlohmann::json line, const nlohmann::json& outputs,
                                const std::string& error) const = 0;

  std::uint32_t with_texts(Split split, std::uint32_t labels) const {
    return token_checksum(texts_[place_of(split)], labels);
  }
  std::string cut_texts() const {
    if (texts_[0].empty() && texts_[1].empty()) return "";
    return truncation({texts_.data(), &texts_[1]}, vocabulary_.max_length);
  }

 private:
  const Vocabulary& vocabulary_;
  std::array<Encodings, 2> texts_;
  TextTable unlabelled_;
};

}  // namespace trainer
