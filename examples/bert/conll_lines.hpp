// A CoNLL file as lines of fields, and the columns that its header names.
#pragma once

#include <algorithm>
#include <optional>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "entities.hpp"
#include "flags.hpp"
#include "list_cell.hpp"

namespace trainer {

struct ConllLine {
  Index number = 0;
  Strings fields{};  ///< none between sentences
  bool starts_document = false;

  bool has_word() const { return !fields.empty(); }
};

/// A quote is a word like any other, so only those are removed that enclose every field of a line,
/// as R writes them.
inline Strings conll_fields(std::string_view row) {
  Strings fields = split_at(row, row.find('\t') == std::string_view::npos ? " " : "\t");
  const auto is_quoted = [](const std::string& field) {
    return field.size() > 2 && field.starts_with('"') && field.ends_with('"');
  };
  if (fields.size() < 2 || !std::ranges::all_of(fields, is_quoted)) return fields;
  for (std::string& field : fields) {
    field = field.substr(1, field.size() - 2);
    if (field == R"("")" || field == R"(\")") field = "\"";
  }
  return fields;
}

/// The lines of a file, without its comments.
inline std::vector<ConllLine> conll_lines(const std::string& text) {
  std::vector<ConllLine> lines;
  std::vector<std::size_t> hashes;  // the lines that are a comment, or the word "#" with its tag
  std::set<std::string> tags;
  std::size_t columns = 0;
  bool starts_sentence = true;
  for (const auto piece : std::views::split(text, '\n')) {
    const std::string_view row = rt::data::trim({piece.begin(), piece.end()});
    const bool starts_document = row.starts_with("-DOCSTART-");
    Strings fields = starts_document ? Strings{} : conll_fields(row);
    if (starts_sentence && row.starts_with("# ")) {
      hashes.push_back(lines.size());
    } else {
      starts_sentence = fields.empty();
      if (!fields.empty()) tags.insert(fields.back());
      columns = std::max(columns, fields.size());
    }
    lines.push_back({std::ssize(lines) + 1, std::move(fields), starts_document});
  }
  for (const std::size_t at : hashes) {
    const Strings& fields = lines[at].fields;
    if (fields[0] != "#" || fields.size() != columns || !tags.contains(fields.back()))
      lines[at].number = 0;
  }
  std::erase_if(lines, [](const ConllLine& line) { return line.number == 0; });
  return lines;
}

/// The column of the earliest of `names` that the header has.
inline std::optional<std::size_t> column_named(const Strings& header, const Strings& names) {
  for (const std::string& name : names) {
    const auto found = std::ranges::find(header, folded(name), folded);
    if (found != header.end()) return found - header.begin();
  }
  return std::nullopt;
}

inline std::optional<std::size_t> column_of_words(const Strings& header, const BertOptions& own) {
  return column_named(header, {own.text_column, "word", "words", "token", "tokens", "text"});
}

inline std::optional<std::size_t> column_of_tags(const Strings& header, const BertOptions& own) {
  if (own.label_column != "label") return column_named(header, {own.label_column});
  return column_named(header,
                      {"ner_tags", "ner_tag", "ner", "entity", "tag", "tags", "label", "labels"});
}

/// Removes the header and returns it, or an empty line if there is none. The first line is a header
/// if it names the words, and ends in no tag. Files that were joined repeat it.
inline ConllLine take_header(std::vector<ConllLine>& lines, const BertOptions& own) {
  const auto first = std::ranges::find_if(lines, &ConllLine::has_word);
  if (first == lines.end() || first->fields.size() < 2 || !column_of_words(first->fields, own))
    return {};
  ConllLine header = *first;
  const auto has_that_tag = [&](const ConllLine& line) {
    return line.has_word() && line.fields != header.fields &&
           line.fields.back() == header.fields.back();
  };
  const bool names_tags = column_of_tags(header.fields, own).value_or(0) > 0;
  if (!names_tags &&
      (is_entity_tag(header.fields.back()) || std::ranges::any_of(lines, has_that_tag)))
    return {};
  for (ConllLine& line : lines) {
    if (line.fields == header.fields) line.fields.clear();
  }
  return header;
}

}  // namespace trainer
