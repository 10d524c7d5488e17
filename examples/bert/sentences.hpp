// Sentences as words with their tags, from a CoNLL file or from a table of lists.
#pragma once

#include <algorithm>
#include <filesystem>
#include <ranges>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include <retape/data/file_names.hpp>
#include <retape/data/table.hpp>

#include "../common/labels.hpp"
#include "flags.hpp"
#include "list_cell.hpp"

namespace trainer {

struct Sentence {
  Strings words{};
  Strings tags{};
  Index line = 0;       ///< where it starts
  std::string error{};  ///< why it cannot be predicted
};

/// The parts of `text` between any of the `separators`, without the blank ones.
inline Strings split_at(std::string_view text, std::string_view separators) {
  Strings parts;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, at), text.size());
    if (const auto part = rt::data::trim(text.substr(at, end - at)); !part.empty())
      parts.emplace_back(part);
    at = end + 1;
  }
  return parts;
}

/// Each line has a word in its first column and a tag in its last. A blank line ends a sentence.
inline std::vector<Sentence> read_conll(const std::string& path, bool to_predict) {
  rt::require(!rt::data::has_extension(path, {".conllu"}), path,
              "CoNLL-U has several kinds of tags; keep the column of words and one of tags");
  const std::string text = rt::data::read_text(path);
  std::vector<Sentence> sentences(1);
  std::size_t columns = 0;
  Index first_line = 0;
  Index line = 0;
  for (const auto piece : std::views::split(text, '\n')) {
    ++line;
    const std::string_view row(piece.begin(), piece.end());
    const Strings fields =
        split_at(row, rt::data::trim(row).find('\t') == std::string_view::npos ? " " : "\t");
    if (fields.empty() || fields[0].starts_with("-DOCSTART-")) {
      if (!sentences.back().words.empty()) sentences.emplace_back();
      continue;
    }
    if (columns == 0) {
      columns = fields.size();
      first_line = line;
    }
    rt::require(to_predict || fields.size() > 1, path, "line ", line, ": ",
                shown(fields[0].substr(0, 40)), " is not a word with a tag");
    rt::require(fields.size() == columns, path, "line ", line, " has ", fields.size(),
                " columns and line ", first_line, " has ", columns,
                "; CoNLL has one word on each line, and a blank line after each sentence");
    Sentence& sentence = sentences.back();
    if (sentence.words.empty()) sentence.line = line;
    sentence.words.push_back(fields.front());
    if (!to_predict) sentence.tags.push_back(fields.back());
  }
  if (sentences.back().words.empty()) sentences.pop_back();
  rt::require(!sentences.empty(), path, "it has no words");
  return sentences;
}

/// Reads the lists `tokens` and `tags`. To predict, a column `text` will do, split at white space.
inline std::vector<Sentence> read_word_lists(const std::string& path, const BertOptions& own,
                                             bool to_predict) {
  Strings names{own.text_column.empty() ? "tokens" : own.text_column};
  if (!to_predict) names.push_back(own.label_column == "label" ? "tags" : own.label_column);
  rt::data::TableOptions reading = table_options(own.quoting);
  reading.lists = names;
  reading.keep_gaps = to_predict;
  rt::data::Table table;
  bool is_text = false;
  try {
    table = rt::data::read_table(path, names, reading);
  } catch (const rt::data::MissingColumn& missing) {
    const std::string message =
        join(missing.what(), "; see --", missing.column == names[0] ? "text" : "label", "-column");
    if (!to_predict || !own.text_column.empty()) throw rt::Error(message);
    names = {"text"};
    is_text = true;
    try {
      table = rt::data::read_table(path, names, reading);
    } catch (const rt::data::MissingColumn&) {
      throw rt::Error(message);
    }
  }
  std::vector<Sentence> sentences;
  for (Index row = 0; row < table.size(); ++row) {
    Sentence& sentence = sentences.emplace_back(Sentence{.line = table.lines[row]});
    const auto list = [&](std::size_t column) {
      const std::string& cell = table.columns[column][row];
      std::optional<Strings> items = is_text ? std::nullopt : list_in(cell);
      if (!items && to_predict && (is_text || !cell.starts_with('[')))
        items = split_at(cell, " \t\n");
      if (!items)
        sentence.error = join("'", names[column], R"(' is not a list such as ["a", "b"])");
      return items.value_or(Strings{});
    };
    sentence.words = list(0);
    if (sentence.error.empty() && sentence.words.empty())
      sentence.error = join("'", names[0], "' is empty");
    if (to_predict) continue;
    sentence.tags = list(1);
    rt::require(sentence.error.empty(), path, "line ", sentence.line, ": ", sentence.error);
    rt::require(sentence.tags.size() == sentence.words.size(), path, "line ", sentence.line,
                ": it has ", sentence.words.size(), " words but ", sentence.tags.size(), " tags");
  }
  return sentences;
}

/// An empty `path` gives none.
inline std::vector<Sentence> read_sentences(const std::string& path, const BertOptions& own,
                                            bool to_predict = false) {
  if (path.empty()) return {};
  // For a folder, `read_table` explains what to do with shards.
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored) ||
      rt::data::has_extension(path, {".csv", ".json", ".jsonl", ".ndjson", ".parquet"}))
    return read_word_lists(path, own, to_predict);
  return read_conll(path, to_predict);
}

}  // namespace trainer
