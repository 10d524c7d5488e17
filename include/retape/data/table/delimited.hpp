// The rows of a CSV or TSV file. Spreadsheets and pandas enclose fields of a TSV file in quotes,
// while corpora such as GLUE have quotes as text. So such a file is read both ways, and compared.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/data/table/columns.hpp"
#include "retape/data/table/delimited_fields.hpp"
#include "retape/data/table/delimited_header.hpp"
#include "retape/data/text_file.hpp"

namespace retape::detail::delimited {

/// Collects evidence on whether the program that wrote the file used quotes to enclose fields.
class QuoteEvidence {
 public:
  void add(const std::vector<Field>& fields, std::size_t columns) {
    counts_.resize(columns);
    for (std::size_t i = 0; i < std::min(columns, fields.size()); ++i) {
      const Field& field = fields[i];
      any_quoted_ = any_quoted_ || field.quoted;
      if (field.has('"')) (field.quoted ? doubled_ : stray_) = true;
      if (field.quoted && field.has(',')) ++quoted_commas_;
      if (field.quoted != field.has(',') && !field.has('\n')) quotes_follow_commas_ = false;
      if (!field.raw.empty()) ++(field.quoted ? counts_[i].quoted : counts_[i].plain);
    }
  }

  bool any_quoted() const { return any_quoted_; }

  /// A writer that quotes leaves no quote in an unquoted field.
  bool says_literal() const { return stray_ && !doubled_; }

  /// A writer that quotes doubles the quotes inside a field. It may also quote a whole column or,
  /// as Excel does, each field that has a comma.
  bool says_quoted() const {
    constexpr Index beyond_chance = 3;
    const auto all_quoted = [](Count c) { return c.quoted >= beyond_chance && c.plain == 0; };
    return !stray_ && (doubled_ || std::ranges::any_of(counts_, all_quoted) ||
                       (quotes_follow_commas_ && quoted_commas_ >= beyond_chance));
  }

 private:
  struct Count {
    Index quoted = 0;
    Index plain = 0;
  };

  bool any_quoted_ = false;
  bool doubled_ = false;
  bool stray_ = false;
  bool quotes_follow_commas_ = true;
  Index quoted_commas_ = 0;
  std::vector<Count> counts_;
};

/// Checks the number of fields in each row. A row may have more fields than the header has names,
/// unless the surplus could come from a separator in unquoted text, which would shift the later
/// fields.
class WidthCheck {
 public:
  explicit WidthCheck(const Header& header) : header_(header) {}

  /// `filled` counts the fields up to the last that is not blank.
  Fault add(Index line, std::size_t fields, std::size_t filled) {
    const std::size_t width = header_.columns.names.size();
    if (fields < header_.named || filled > width) return fault(line, fields);
    // Notes under no name are fine while every row is as wide as the header.
    if (filled > header_.named && !note_) note_ = fault(line, fields);
    ragged_ = ragged_ || fields != width;
    if (note_ && ragged_) return note_;
    // Separators at the end of only some rows are fine while the last column is never empty.
    if (fields > width && !surplus_) surplus_ = fault(line, fields);
    last_may_be_empty_ = last_may_be_empty_ || (fields <= width && filled < header_.named);
    return last_may_be_empty_ ? surplus_ : Fault{};
  }

 private:
  Fault fault(Index line, std::size_t fields) const {
    const bool too_few = fields < header_.named;
    const char separator = header_.dialect.separator;
    const std::string shown = separator == '\t' ? "a tab" : excerpt({&separator, 1});
    return {line, join("too ", too_few ? "few" : "many", " fields: ", fields,
                       ", but the header on line ", header_.line, " names ", header_.named,
                       "; a field with ", too_few ? "a line break" : shown, " needs quotes")};
  }

  const Header& header_;
  Fault note_;
  Fault surplus_;
  bool ragged_ = false;
  bool last_may_be_empty_ = false;
};

/// The rows of one reading of the file, up to its first fault.
struct Reading {
  data::Table table;
  Fault fault;
  QuoteEvidence evidence;
};

/// Whether a row repeats the header, as happens where files were concatenated.
inline bool repeats(const Header& header, const std::vector<Field>& fields) {
  if (header.named < 2 || fields.size() < header.named) return false;
  for (std::size_t i = 0; i < header.named; ++i) {
    if (fields[i].raw != header.columns.names[i]) return false;
  }
  return true;
}

inline Reading read_rows(const Header& header, const std::vector<std::size_t>& columns, bool quotes,
                         bool keep_gaps) {
  Dialect dialect = header.dialect;
  dialect.quotes = quotes;
  Reading reading;
  reading.table.columns.resize(columns.size());
  WidthCheck widths(header);
  std::vector<Field> fields;
  std::vector<Index> gaps;
  for (RowSplitter rows(header.body, header.body_line, dialect); !rows.done();) {
    const Index line = rows.line();
    reading.fault = rows.next(fields);
    if (reading.fault) break;
    std::size_t filled = fields.size();
    while (filled > 0 && is_blank(fields[filled - 1].raw)) --filled;
    // pandas writes "" for an empty text, where a blank row would be mistaken for none.
    const bool is_gap = keep_gaps && std::ranges::any_of(fields, &Field::quoted);
    // A row of separators is a gap too, but not among those with which a spreadsheet's file ends.
    if (keep_gaps && filled == 0 && !is_gap && fields.size() > 1) gaps.push_back(line);
    if ((filled == 0 && !is_gap) || repeats(header, fields)) continue;
    for (const Index gap : std::exchange(gaps, {})) {
      for (std::vector<std::string>& column : reading.table.columns) column.emplace_back();
      reading.table.lines.push_back(gap);
    }
    reading.fault = widths.add(line, fields.size(), filled);
    if (reading.fault) break;
    reading.evidence.add(fields, header.named);
    for (std::size_t i = 0; i < columns.size(); ++i) {
      reading.table.columns[i].push_back(fields[columns[i]].text());
    }
    reading.table.lines.push_back(line);
  }
  return reading;
}

/// The line of the first row in which two readings differ, or 0.
inline Index first_difference(const data::Table& a, const data::Table& b) {
  const Index common = std::min(a.size(), b.size());
  for (Index row = 0; row < common; ++row) {
    if (a.lines[row] != b.lines[row]) return std::min(a.lines[row], b.lines[row]);
    for (std::size_t i = 0; i < a.columns.size(); ++i) {
      if (a.columns[i][row] != b.columns[i][row]) return a.lines[row];
    }
  }
  return a.size() == b.size() ? 0 : (a.size() > common ? a : b).lines[common];
}

inline Reading read_rows_either_way(const Header& header, const std::vector<std::size_t>& columns,
                                    bool keep_gaps) {
  Reading quoted = read_rows(header, columns, true, keep_gaps);
  if (!quoted.fault && (!quoted.evidence.any_quoted() || quoted.evidence.says_quoted())) {
    return quoted;
  }
  Reading literal = read_rows(header, columns, false, keep_gaps);
  if (quoted.fault) {
    if (quoted.evidence.says_quoted()) {
      if (!literal.fault) quoted.fault.cause += "; if quotes are text, set quoting to 'literal'";
      return quoted;
    }
    const bool gets_further = !literal.fault || literal.fault.line > quoted.fault.line;
    return std::move(gets_further ? literal : quoted);
  }
  if (literal.fault) return quoted;  // its fields hold separators or line breaks
  if (quoted.evidence.says_literal()) return literal;
  if (const Index line = first_difference(quoted.table, literal.table); line > 0) {
    quoted.fault = {line,
                    "ambiguous quotes: they may enclose a field or be part of its text; set "
                    "quoting to 'quoted' or 'literal'"};
  }
  return quoted;
}

inline data::Table read(const TextFile& file, const std::vector<std::string>& wanted,
                        const data::TableOptions& options, bool named_tsv) {
  const data::Quoting quoting = options.quoting;
  const bool quotes = quoting != data::Quoting::literal;
  const Header header = find_header(file, wanted, quotes);
  std::vector<std::size_t> columns;
  for (const std::string& name : wanted) {
    columns.push_back(header.columns.find(name, file, header.line, "column"));
  }
  const char separator = header.dialect.separator;
  const bool in_doubt = quoting == data::Quoting::automatic && !header.has_quotes &&
                        (separator == '\t' || separator == '|' || (separator == '\n' && named_tsv));
  Reading reading = in_doubt ? read_rows_either_way(header, columns, options.keep_gaps)
                             : read_rows(header, columns, quotes, options.keep_gaps);
  if (reading.fault) file.refuse(reading.fault.line, reading.fault.cause);
  return std::move(reading.table);
}

}  // namespace retape::detail::delimited
