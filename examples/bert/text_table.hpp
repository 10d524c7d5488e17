// One split's table of one or two texts and a label, and its texts as tokens.
#pragma once

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <retape/data/table.hpp>
#include <retape/data/text_file.hpp>

#include "../common/data.hpp"
#include "batches.hpp"
#include "vocabulary.hpp"

namespace trainer {

inline void add_text(TokenRows& rows, const rt::data::Encoding& text) {
  rows.add(text.ids);
  rows.types.insert(rows.types.end(), text.type_ids.begin(), text.type_ids.end());
}

inline void drop_zero_types(TokenRows& rows) {
  if (std::ranges::count(rows.types, 0) == std::ssize(rows.types)) rows.types.clear();
}

class TextTable {
 public:
  /// An empty `path` gives no rows. A table `to_predict` needs no labels, and may have empty texts.
  TextTable(std::string path, const BertOptions& own, bool to_predict = false)
      : path_(std::move(path)), own_(own), to_predict_(to_predict) {
    if (path_.empty()) return;
    if (!to_predict && own.task != "contrastive") label_name_ = own.label_column;
    read_any_form();
    if (to_predict) return;
    for (Index row = 0; row < size(); ++row) {
      const std::string problem = empty_text(row);
      check(problem.empty(), row, problem);
      if (label_name_.empty()) continue;
      std::string& label = table_.columns.back()[row];
      label = std::string(rt::data::trim(label));
      check(!label.empty() || own.task == "multilabel", row, "'", label_name_, "' is empty");
    }
  }

  Index size() const { return table_.size(); }
  bool has_pairs() const { return text_names_.size() == 2; }
  const std::string& text(int column, Index row) const { return table_.columns[column][row]; }
  const std::string& label(Index row) const { return table_.columns.back()[row]; }
  Index line(Index row) const { return table_.lines[row]; }

  std::string place(Index row) const { return join(path_, ": line ", line(row)); }

  template <class... Parts>
  void check(bool condition, Index row, const Parts&... parts) const {
    rt::require(condition, path_, "line ", line(row), ": ", parts...);
  }

  /// A row as one input of the model.
  rt::data::Encoding encode(Index row, const Vocabulary& vocabulary) const {
    return has_pairs() ? vocabulary.encode(text(0, row), text(1, row))
                       : vocabulary.encode(text(0, row));
  }

  /// Rows are tokenized only when their turn comes, so a long file takes no memory beyond its text.
  /// An empty text stands in for a row that cannot be read.
  TokenRows to_predict(Samples samples, const Vocabulary& vocabulary) const {
    TokenRows rows;
    for (const Index sample : samples) {
      std::string error = empty_text(sample);
      try {
        add_text(rows, encode(sample, vocabulary));
      } catch (const rt::Error& unknown) {
        add_text(rows, vocabulary.encode(""));
        error = unknown.what();
      }
      rows.samples.push_back(sample);
      rows.errors.push_back(error);
    }
    drop_zero_types(rows);
    return rows;
  }

 private:
  std::string empty_text(Index row) const {
    if (table_.faults.contains(row)) return table_.faults.at(row);
    for (std::size_t column = 0; column < text_names_.size(); ++column) {
      if (rt::data::is_blank(table_.columns[column][row]))
        return join("'", text_names_[column], "' is empty");
    }
    return "";
  }

  /// Without flags that name the columns, a missing `text` may mean pairs, and a missing `label`
  /// may be `labels`.
  void read_any_form() {
    const bool must_be_single = own_.embeds() && to_predict_;
    bool pair = !must_be_single && (own_.embeds() || !own_.text2_column.empty());
    std::string first_error;
    while (true) {
      try {
        return read(pair);
      } catch (const rt::data::MissingColumn& missing) {
        const std::string& column = missing.column;
        const bool is_second = pair && column == text_names_[1];
        const bool was_a_guess = (column == "text1" && !first_error.empty()) ||
                                 (column == "labels" && !own_.names_label_column);
        if (was_a_guess) throw rt::Error(first_error);
        first_error = join(missing.what(), "; see --",
                           column == label_name_ ? "label"
                           : is_second           ? "text2"
                                                 : "text",
                           "-column");
        if (column == "label" && own_.task == "multilabel" && !own_.names_label_column) {
          label_name_ = "labels";
        } else if (column == "text" && !pair && !must_be_single && own_.text_column.empty()) {
          pair = true;
        } else {
          throw rt::Error(first_error);
        }
      }
    }
  }

  void read(bool pair) {
    const auto name = [](const std::string& given, const char* usual) {
      return given.empty() ? usual : given;
    };
    text_names_ = {name(own_.text_column, pair ? "text1" : "text")};
    if (pair) text_names_.push_back(name(own_.text2_column, "text2"));
    std::vector<std::string> names = text_names_;
    rt::data::TableOptions reading = table_options(own_.quoting);
    if (!label_name_.empty()) names.push_back(label_name_);
    if (own_.task == "multilabel") reading.lists = {label_name_};
    reading.keep_gaps = to_predict_;
    table_ = rt::data::read_table(path_, names, reading);
  }

  std::string path_;
  BertOptions own_;
  bool to_predict_;
  std::vector<std::string> text_names_;
  std::string label_name_;  ///< empty if there are no labels
  rt::data::Table table_;
};

using Encodings = std::vector<rt::data::Encoding>;

inline TokenRows packed(const Encodings& all, std::span<const Index> samples) {
  TokenRows batch;
  for (const Index sample : samples) add_text(batch, all[sample]);
  drop_zero_types(batch);
  return batch;
}

inline std::uint32_t token_checksum(const Encodings& all, std::uint32_t sum) {
  for (const rt::data::Encoding& text : all) sum = checksum_of(text.ids, sum);
  return sum;
}

/// A line of the summary.
inline std::string truncation(std::initializer_list<const Encodings*> groups, Index max_length) {
  Index cut = 0;
  for (const Encodings* group : groups) {
    cut += std::ranges::count_if(*group, [](const auto& text) { return text.truncated > 0; });
  }
  return "texts       " + std::to_string(cut) + " cut off at " + std::to_string(max_length) +
         " tokens\n";
}

}  // namespace trainer
