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
#include "tasks.hpp"
#include "vocabulary.hpp"

namespace trainer {

class TextTable {
 public:
  /// An empty `path` gives no rows.
  TextTable(std::string path, const BertOptions& own) : path_(std::move(path)) {
    if (path_.empty()) return;
    const bool pair = own.task == "siamese" || !own.text2_column.empty();
    try {
      read(own, pair);
    } catch (const rt::data::MissingColumn& missing) {
      const bool is_label = missing.column == own.label_column;
      if (is_label || pair || !own.text_column.empty() || !read_if_pairs(own)) {
        const bool is_second = pair && missing.column == names_[1];
        throw rt::Error(missing.what() + std::string("; see --") +
                        (is_label    ? "label"
                         : is_second ? "text2"
                                     : "text") +
                        "-column");
      }
    }
    for (Index row = 0; row < size(); ++row) {
      for (std::size_t column = 0; column < names_.size(); ++column) {
        check(!rt::data::is_blank(table_.columns[column][row]), row, "'", names_[column],
              "' is empty");
      }
      std::string& label = table_.columns.back()[row];
      label = std::string(rt::data::trim(label));
    }
  }

  Index size() const { return table_.size(); }
  bool has_pairs() const { return names_.size() == 3; }
  const std::string& text(int column, Index row) const { return table_.columns[column][row]; }
  const std::string& label(Index row) const { return table_.columns.back()[row]; }

  std::string place(Index row) const { return join(path_, ": line ", table_.lines[row]); }

  template <class... Parts>
  void check(bool condition, Index row, const Parts&... parts) const {
    rt::require(condition, path_, "line ", table_.lines[row], ": ", parts...);
  }

 private:
  bool read_if_pairs(const BertOptions& own) try {
    read(own, true);
    return true;
  } catch (const rt::data::MissingColumn& missing) {
    if (missing.column == "text1") return false;
    throw;
  }

  void read(const BertOptions& own, bool pair) {
    const auto name = [](const std::string& given, const char* usual) {
      return given.empty() ? usual : given;
    };
    names_ = {name(own.text_column, pair ? "text1" : "text")};
    if (pair) names_.push_back(name(own.text2_column, "text2"));
    names_.push_back(own.label_column);
    table_ = rt::data::read_table(path_, names_, table_options(own.quoting));
  }

  std::string path_;
  std::vector<std::string> names_;
  rt::data::Table table_;
};

using Encodings = std::vector<rt::data::Encoding>;

inline TokenRows packed(const Encodings& all, std::span<const Index> samples) {
  TokenRows batch;
  for (const Index sample : samples) {
    batch.add(all[sample].ids);
    batch.types.insert(batch.types.end(), all[sample].type_ids.begin(), all[sample].type_ids.end());
  }
  if (std::ranges::count(batch.types, 0) == std::ssize(batch.types)) batch.types.clear();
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
