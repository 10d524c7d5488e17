// Sentences as words with their tags, from a CoNLL file or from a table of lists.
#pragma once

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include <retape/data/file_names.hpp>
#include <retape/data/table.hpp>

#include "../common/labels.hpp"
#include "conll.hpp"
#include "flags.hpp"
#include "list_cell.hpp"

namespace trainer {

/// Reads the lists `tokens` and `tags`, or the hub's `ner_tags`. To predict, a column `text` will
/// do, split at white space.
inline std::vector<Sentence> read_word_lists(const std::string& path, const BertOptions& own,
                                             bool to_predict) {
  Strings names{own.text_column.empty() ? "tokens" : own.text_column};
  if (!to_predict) names.push_back(own.names_label_column ? own.label_column : "tags");
  rt::data::TableOptions reading = table_options(own.quoting);
  reading.lists = names;
  reading.lists.emplace_back("ner_tags");
  reading.keep_gaps = to_predict;
  rt::data::Table table;
  try {
    table = rt::data::read_table(path, names, reading);
  } catch (const rt::data::MissingColumn& missing) {
    const std::string message =
        join(missing.what(), "; see --", missing.column == names[0] ? "text" : "label", "-column");
    if (to_predict ? !own.text_column.empty() : own.names_label_column) throw rt::Error(message);
    names.back() = to_predict ? "text" : "ner_tags";
    try {
      table = rt::data::read_table(path, names, reading);
    } catch (const rt::data::MissingColumn&) {
      throw rt::Error(message);
    }
  }
  // A text may start with a bracket, as "[URGENT] Call" does.
  const auto is_text = [&](std::string_view cell) {
    cell = rt::data::trim(cell);
    const bool is_list = (cell.starts_with('[') && cell.ends_with(']')) ||
                         is_one_of(std::string(cell.substr(0, 2)), {"['", "[\"", "('", "(\""});
    return to_predict && (folded(names[0]) == "text" || !is_list);
  };
  std::vector<Sentence> sentences;
  for (Index row = 0; row < table.size(); ++row) {
    Sentence& sentence = sentences.emplace_back(Sentence{.line = table.lines[row]});
    const auto list = [&](std::size_t column) {
      const std::string& cell = table.columns[column][row];
      const std::optional<Strings> items = is_text(cell) ? split_words(cell) : list_in(cell);
      if (!items)
        sentence.error =
            join("'", names[column], R"(' is not a list such as ["a", "b"])", shortened_list(cell));
      return items.value_or(Strings{});
    };
    sentence.words = list(0);
    if (table.faults.contains(row)) sentence.error = table.faults.at(row);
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

/// Whether the first line names a column of texts, and no column has tags. Such texts may be single
/// words, or in a language without spaces.
inline bool has_header_of_texts(const std::vector<ConllLine>& lines, const BertOptions& own) {
  const auto first = std::ranges::find_if(lines, &ConllLine::has_word);
  const std::string name = own.text_column.empty() ? "text" : own.text_column;
  if (first == lines.end() || !column_named(first->fields, {name, join('"', name, '"')}))
    return false;
  const Strings& header = first->fields;
  const bool has_tags = std::ranges::any_of(lines, &ConllLine::ends_in_outside_tag) &&
                        2 * std::ranges::count_if(lines, &ConllLine::ends_in_entity_tag) >=
                            std::ranges::count_if(lines, &ConllLine::has_word);
  return !has_tags && (folded(header[0]) == "id" || !names_tags(header.back(), own));
}

/// Under the header of a table, single words in groups may be texts or the sentences of CoNLL.
inline void refuse_groups_of_words(const std::vector<ConllLine>& lines, const std::string& path,
                                   const BertOptions& own) {
  const auto header = std::ranges::find_if(lines, &ConllLine::has_word);
  const std::size_t column = column_of_words(header->fields, own).value_or(0);
  Index groups = 0;
  bool has_pair = false;
  for (auto line = std::next(header); line != lines.end(); ++line) {
    if (!line->has_word()) continue;
    if (line->fields.size() != header->fields.size() ||
        line->fields[column].find(' ') != std::string::npos)
      return;
    const bool follows_word = std::prev(line) != header && std::prev(line)->has_word();
    groups += follows_word ? 0 : 1;
    has_pair = has_pair || follows_word;
  }
  rt::require(groups < 2 || !has_pair, path,
              "its rows are single words with blank lines among them. If those end sentences, "
              "name the file .conll",
              header->fields.size() == 1 ? " and delete its header" : "",
              "; if each row is a text, delete the blank lines");
}

/// A .tsv file may be CoNLL too. A table's header names its words, and is followed by whole
/// sentences: lists, or texts to predict.
inline bool is_table_with_tabs(const std::string& path, const BertOptions& own, bool to_predict) {
  if (!rt::data::has_extension(path, {".tsv"})) return false;
  if (to_predict) {
    const std::vector<ConllLine> lines = conll_lines(rt::data::read_text(path));
    if (has_header_of_texts(lines, own)) {
      refuse_groups_of_words(lines, path, own);
      return true;
    }
  }
  for (const std::string& name :
       own.text_column.empty() ? Strings{"tokens", "text"} : Strings{own.text_column}) {
    try {
      const rt::data::Table table = rt::data::read_table(path, {name}, table_options(own.quoting));
      const auto is_sentence = [&](const std::string& cell) {
        return list_in(cell) || (to_predict && split_at(cell, " ").size() > 1);
      };
      return 2 * std::ranges::count_if(table.columns[0], is_sentence) >= table.size();
    } catch (const rt::Error&) {
      continue;  // the CoNLL reader says what is wrong with a file that is neither
    }
  }
  return false;
}

/// An empty `path` gives none.
inline std::vector<Sentence> read_sentences(const std::string& path, const BertOptions& own,
                                            bool to_predict = false) {
  if (path.empty()) return {};
  // For a folder, `read_table` explains what to do with shards.
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored) ||
      rt::data::has_extension(path, {".csv", ".json", ".jsonl", ".ndjson", ".parquet"}) ||
      is_table_with_tabs(path, own, to_predict))
    return read_word_lists(path, own, to_predict);
  return ConllReader(path, own, to_predict).sentences();
}

}  // namespace trainer
