// The labels of --task multilabel: any number of classes for each sample.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <set>
#include <string>
#include <vector>

#include "../common/classes.hpp"
#include "list_cell.hpp"
#include "text_data.hpp"

namespace trainer {

inline bool is_flag(const std::string& label) {
  const std::optional<double> number = rt::data::parse_number(label);
  return number == 0 || number == 1;
}

/// Reads each row's labels: a list in brackets, or names with one kind of separator between them.
class LabelLists {
 public:
  explicit LabelLists(const TextTables& tables) {
    for (const Split split : {Split::train, Split::val}) {
      const TextTable& table = tables[place_of(split)];
      for (Index row = 0; row < table.size(); ++row) {
        for (const std::string& label : rows[place_of(split)].emplace_back(labels_of(table, row))) {
          counts.add(split, label, [&] { return table.place(row); });
        }
      }
    }
  }

  std::array<std::vector<Strings>, 2> rows;
  LabelCounts counts;

 private:
  Strings labels_of(const TextTable& table, Index row) {
    const std::string& cell = table.label(row);
    Strings labels;
    const bool is_tuple = cell.starts_with('(') && cell.find(')') == cell.size() - 1 &&
                          cell.find(',') != std::string::npos;
    if (const std::optional<Strings> list = list_in(cell);
        list || is_tuple || cell.starts_with('[') || cell.starts_with('{')) {
      table.check(list.has_value(), row, shown(cell.substr(0, 40)),
                  R"( is not a list of labels, such as ["a", "b"])", shortened_list(cell));
      labels = list.value_or(Strings{});
    } else {
      for (const char mark : {',', ';', '|'}) {
        if (cell.find(mark) == std::string::npos) continue;
        table.check(separator_ == 0 || separator_ == mark, row, "both '", separator_, "' and '",
                    mark,
                    R"(' may separate labels; write each row's as a list, such as ["a", "b"])");
        separator_ = mark;
      }
      for (const auto part : std::views::split(cell, separator_))
        labels.emplace_back(part.begin(), part.end());
    }
    for (std::string& label : labels) label = std::string(rt::data::trim(label));
    std::erase(labels, "");
    for (const std::string& label : labels) {
      const Strings parts = split_at(label, " ");
      table.check(parts.size() < 2 ||
                      !std::ranges::all_of(
                          parts, [](const auto& part) { return number_in(part).has_value(); }),
                  row, shown(label.substr(0, 40)),
                  " is several numbers; list the classes that apply, with commas between them");
    }
    table.check(labels.size() < 3 || !std::ranges::all_of(labels, is_flag), row,
                "its labels are a 0 or a 1 for each class; list only the classes that apply");
    return labels;
  }

  char separator_ = 0;
};

class MultilabelData final : public TextData {
 public:
  MultilabelData(const Vocabulary& vocabulary, const rt::models::BertConfig& config,
                 const TextTables& tables, const BertOptions& own, const Options& options)
      : MultilabelData(vocabulary, config, tables, LabelLists(tables), own, options) {}

  void configure(BertSettings& settings) const override {
    classes_.configure(settings.config);
    settings.config.problem_type = problem_type;
    std::vector<double> counts(classes_.names().size());
    for (const std::vector<Index>& ids : labels_[0]) {
      for (const Index id : ids) ++counts[id];
    }
    for (const double count : counts) {
      const double others = static_cast<double>(labels_[0].size()) - count;
      settings.log_odds.push_back(static_cast<float>(std::log((count + 0.5) / (others + 0.5))));
    }
  }

  bool keeps_trained_head() const override { return classes_.keeps_trained_head(); }
  std::string objective() const override { return "any of " + classes_.objective(); }
  std::vector<std::string> class_names() const override { return classes_.names(); }
  std::string new_head() const override { return classes_.has_new_head() ? "classifier.*" : ""; }
  std::string description() const override { return classes_.description() + cut_texts(); }

  std::uint32_t checksum(Split split) const override {
    std::uint32_t sum = 0;
    for (const std::vector<Index>& ids : labels_[place_of(split)])
      sum = checksum_of(ids, checksum_of(join(ids.size()), sum));
    return with_texts(split, sum);
  }

  /// F1 is over all pairs of a sample and a class, which is the micro average.
  Scalars measures(const Totals& totals) const override {
    const std::vector<float> outputs = totals.gathered("outputs");
    const std::vector<float> targets = totals.gathered("targets");
    double both = 0;
    double either = 0;
    for (std::size_t k = 0; k < outputs.size(); ++k) {
      if (outputs[k] > 0) both += targets[k];
      either += targets[k] + (outputs[k] > 0 ? 1.0 : 0.0);
    }
    return {{"f1", 2 * both / either}};
  }

  static constexpr const char* problem_type = "multi_label_classification";

 private:
  MultilabelData(const Vocabulary& vocabulary, const rt::models::BertConfig& config,
                 const TextTables& tables, const LabelLists& lists, const BertOptions& own,
                 const Options& options)
      : TextData(vocabulary, tables, own, options),
        classes_(checked_counts(lists, options),
                 head_outputs(config, suits(config, options), options), options,
                 {.in_table = true}) {
    for (std::size_t set = 0; set < tables.size(); ++set) {
      for (const Strings& labels : lists.rows[set]) {
        std::set<Index> ids;
        for (const std::string& label : labels) ids.insert(classes_.id(label));
        labels_[set].emplace_back(ids.begin(), ids.end());
      }
    }
  }

  static bool suits(const rt::models::BertConfig& config, const Options& options) {
    const bool suits = config.num_labels >= 2 && has_head_for_samples(config);
    // Older folders have no problem_type, whatever their head was trained for.
    const nlohmann::json problem = problem_type_of(config);
    return suits && (problem == problem_type || problem.is_null() || !options.train_data.empty());
  }

  static const LabelCounts& checked_counts(const LabelLists& lists, const Options& options) {
    const std::vector<Label>& labels = lists.counts.labels();
    rt::require(options.train_data.empty() || std::ranges::any_of(labels, &Label::train),
                options.train_data, "no row has a label");
    // One row of [0, 1] may name two classes, but not every row.
    const auto are_two_flags = [](const Strings& row) {
      return row.size() == 2 && std::ranges::all_of(row, is_flag);
    };
    rt::require(lists.rows[0].empty() || !std::ranges::all_of(lists.rows[0], are_two_flags),
                options.train_data,
                "its labels are a 0 or a 1 for each class; list only the classes that apply");
    return lists.counts;
  }

  void add_label(LabelledTexts& batch, std::size_t set, Index sample) const override {
    const std::size_t start = batch.targets.size();
    batch.targets.resize(start + classes_.names().size());
    for (const Index id : labels_[set][sample]) batch.targets[start + id] = 1;
  }

  nlohmann::json answer(nlohmann::json line, const nlohmann::json& outputs,
                        const std::string& error) const override {
    line["labels"] = line["scores"] = error.empty() ? nlohmann::json::array() : nullptr;
    if (!error.empty()) line["error"] = error;
    for (std::size_t id = 0; error.empty() && id < outputs.size(); ++id) {
      const auto logit = outputs[id].get<float>();
      if (logit <= 0) continue;
      line["labels"].push_back(classes_.names()[id]);
      line["scores"].push_back(with_float_digits(1 / (1 + std::exp(-logit))));
    }
    return line;
  }

  Classes classes_;
  std::array<std::vector<std::vector<Index>>, 2> labels_;
};

}  // namespace trainer
