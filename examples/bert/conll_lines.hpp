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
  bool ends_in_entity_tag() const { return fields.size() > 1 && is_entity_tag(fields.back()); }
  bool ends_in_outside_tag() const { return fields.size() > 1 && fields.back() == "O"; }
};

/// A quote is a word like any other, so only those are removed that enclose every field of a line
/// but its numbers, as R writes them. pandas quotes only the quote itself.
inline Strings conll_fields(std::string_view row) {
  Strings fields = split_at(row, row.find('\t') == std::string_view::npos ? " " : "\t");
  const auto is_quoted = [](const std::string& field) {
    return field.size() > 2 && field.starts_with('"') && field.ends_with('"');
  };
  const bool all_quoted =
      fields.size() > 1 && std::ranges::all_of(fields, [&](const std::string& field) {
        return is_quoted(field) || number_in(field);
      });
  for (std::string& field : fields) {
    if (field == R"("""")" || field == R"("\"")") {
      field = "\"";
    } else if (all_quoted && is_quoted(field)) {
      field = field.substr(1, field.size() - 2);
    }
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
  return column_named(
      header, {own.text_column, "word", "words", "token", "tokens", "form", "text", "sentence"});
}

inline bool names_tags(const std::string& field, const BertOptions& own) {
  return folded(field) == folded(own.label_column) ||
         is_one_of(folded(field), {"ner_tags", "ner_tag", "ner", "entity", "tag", "tags", "labels",
                                   "label", "pos", "upos"});
}

inline bool names_sentence_ids(const std::string& field) {
  std::string name = folded(field);
  std::erase_if(name, [](char letter) {
    return std::string_view(" _-.#").find(letter) != std::string_view::npos;
  });
  if (!name.starts_with("sent")) return false;
  name.erase(0, name.starts_with("sentence") ? 8 : 4);
  return is_one_of(name, {"", "id", "idx", "index", "no", "nr", "num", "number"});
}

/// A word may be "Text", so a line that names the words needs a second sign of being a header.
inline bool is_header(const Strings& fields, const std::vector<ConllLine>& lines,
                      const BertOptions& own) {
  if (fields.size() < 2 || !column_of_words(fields, own) || is_entity_tag(fields.back()))
    return false;
  const auto is_sign = [&](const std::string& field) { return names_tags(field, own); };
  const auto has_other_end = [&](const ConllLine& line) {
    return line.has_word() && line.fields != fields && !line.ends_in_entity_tag();
  };
  return std::ranges::any_of(fields, is_sign) || column_named(fields, {own.text_column, "id"}) ||
         (std::ranges::none_of(lines, has_other_end) &&
          std::ranges::any_of(lines, &ConllLine::ends_in_outside_tag));
}

/// Removes the header and returns it, or an empty line if there is none. Files that were joined
/// repeat it.
inline ConllLine take_header(std::vector<ConllLine>& lines, const BertOptions& own) {
  const auto first = std::ranges::find_if(lines, &ConllLine::has_word);
  if (first == lines.end() || !is_header(first->fields, lines, own)) return {};
  ConllLine header = *first;
  for (ConllLine& line : lines) {
    if (line.fields == header.fields) line.fields.clear();
  }
  return header;
}

}  // namespace trainer
