// The labels of --task classify: one class for each sample.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "../common/classes.hpp"
#include "text_data.hpp"

namespace trainer {

class ClassifyData final : public TextData {
 public:
  ClassifyData(const Vocabulary& vocabulary, const rt::models::BertConfig& config,
               const TextTables& tables, const BertOptions& own, const Options& options)
      : TextData(vocabulary, tables, own, options),
        classes_(count_labels(tables), classifier_classes(config, options), options,
                 {.in_table = true}) {
    for (std::size_t set = 0; set < tables.size(); ++set) {
      for (Index row = 0; row < tables[set].size(); ++row)
        labels_[set].push_back(classes_.id(tables[set].label(row)));
    }
  }

  void configure(BertSettings& settings) const override {
    classes_.configure(settings.config);
    settings.config.problem_type = "single_label_classification";
  }

  bool keeps_trained_head() const override { return classes_.keeps_trained_head(); }
  std::string objective() const override { return classes_.objective(); }
  std::vector<std::string> class_names() const override { return classes_.names(); }
  std::string new_head() const override { return classes_.has_new_head() ? "classifier.*" : ""; }
  std::uint32_t checksum(Split split) const override {
    return with_texts(split, checksum_of(labels_[place_of(split)]));
  }
  std::string description() const override { return classes_.description() + cut_texts(); }

 private:
  static LabelCounts count_labels(const TextTables& tables) {
    LabelCounts counts;
    for (const Split split : {Split::train, Split::val}) {
      const TextTable& table = tables[place_of(split)];
      for (Index row = 0; row < table.size(); ++row) {
        counts.add(split, table.label(row), [&] { return table.place(row); });
      }
    }
    return counts;
  }

  void add_label(LabelledTexts& batch, std::size_t set, Index sample) const override {
    batch.labels.push_back(labels_[set][sample]);
  }

  nlohmann::json answer(nlohmann::json line, const nlohmann::json& outputs,
                        const std::string& error) const override {
    return with_class(std::move(line), outputs, error, classes_.names());
  }

  Classes classes_;
  std::array<std::vector<Index>, 2> labels_;
};

}  // namespace trainer
