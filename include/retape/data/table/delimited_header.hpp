// The header of a CSV file is the first line that some separator splits into the wanted names.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/data/table/columns.hpp"
#include "retape/data/table/delimited_fields.hpp"
#include "retape/data/text_file.hpp"

namespace retape::detail::delimited {

inline constexpr int max_title_lines = 100;
inline constexpr std::size_t max_header_bytes = 1U << 20U;

struct Header {
  Index line = 0;
  Dialect dialect;
  ColumnNames columns;
  std::size_t named = 0;  ///< how many columns there are, up to the last that has a name
  bool has_quotes = false;
  std::size_t matched = 0;  ///< how many of the wanted names it has
  std::string_view body;    ///< the text after the header
  Index body_line = 0;
};

/// Whether spaces pad the separators, as in "text, label" or "text  |label".
inline bool is_padded(const std::vector<Field>& fields) {
  bool before = fields.size() > 1;
  bool after = before;
  for (std::size_t i = 1; i < fields.size(); ++i) {
    before = before && fields[i - 1].raw.ends_with(' ');
    after = after && (fields[i].raw.starts_with(' ') || (i > 1 && fields[i].raw.empty()));
  }
  return before || after;
}

/// Splits the first row of `text` as if it were the header.
inline Header split_header(std::string_view text, Index line, Dialect dialect,
                           const std::vector<std::string>& wanted) {
  const std::string_view head = text.substr(0, max_header_bytes);
  std::vector<Field> fields;
  RowSplitter(head, line, {.separator = dialect.separator, .quotes = false}).next(fields);
  dialect.padded = is_padded(fields);
  RowSplitter rows(head, line, dialect);
  Header header;
  if (rows.next(fields) || (rows.done() && head.size() < text.size())) return header;

  header.line = line;
  header.dialect = dialect;
  if (fields.size() == 1) header.dialect.separator = '\n';
  for (const Field& field : fields) {
    header.columns.names.push_back(field.text());
    if (!is_blank(field.raw)) header.named = header.columns.names.size();
    header.has_quotes = header.has_quotes || field.quoted;
  }
  for (const std::string& name : wanted) header.matched += !header.columns.matches(name).empty();
  header.body = text.substr(head.size() - rows.rest().size());
  header.body_line = rows.line();
  return header;
}

/// Finds the header. If no line has all the wanted names, it returns the likeliest line, so that
/// the error can list its columns.
inline Header find_header(const TextFile& file, const std::vector<std::string>& wanted,
                          bool quotes) {
  const auto likelihood = [](const Header& h) { return std::pair(h.matched, h.named > 1); };
  std::string separators = "\t,;|";
  Header best;
  std::string_view rest = file.text();
  int titles = 0;
  for (Index line = 1; !rest.empty() && titles <= max_title_lines; ++line) {
    const std::string_view from_here = rest;
    const std::string_view text = take_line(rest);
    if (is_blank(text)) continue;
    if (titles++ == 0 && text.size() == 5 && text.starts_with("sep=")) {  // as Excel reads it
      separators = text.substr(4);
      continue;
    }
    for (const char separator : separators) {
      Header header = split_header(from_here, line, {separator, quotes}, wanted);
      // A single name may also be a value, further down a table that lacks the column.
      const bool may_be_data =
          wanted.size() == 1 && best.line < line && best.named > 1 && best.named >= header.named;
      if (header.named == 0 || may_be_data) continue;
      if (best.named == 0 || likelihood(header) > likelihood(best)) best = std::move(header);
    }
    if (best.matched == wanted.size()) return best;
  }
  if (trim_left(file.text()).starts_with("{\"")) {
    file.refuse("it looks like JSON Lines, which needs a name that ends in .jsonl");
  }
  if (best.named == 0) file.refuse("found no header that names the columns");
  return best;
}

}  // namespace retape::detail::delimited
