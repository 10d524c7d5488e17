// Splits CSV and its relatives into rows of fields.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/table/columns.hpp"

namespace retape::detail::delimited {

inline constexpr std::size_t max_fields = 100'000;

struct Dialect {
  char separator = ',';  ///< '\n' for a table of one column
  bool quotes = true;    ///< whether quotes enclose fields
  bool padded = false;   ///< whether spaces around a field are only layout
};

struct Field {
  std::string_view raw;  ///< without the enclosing quotes
  bool quoted = false;

  bool has(char c) const { return raw.find(c) != std::string_view::npos; }

  std::string text() const {
    if (!quoted || !has('"')) return std::string(raw);
    std::string unescaped;
    for (std::size_t i = 0; i < raw.size(); i += raw[i] == '"' ? 2 : 1) unescaped += raw[i];
    return unescaped;
  }
};

/// The reason why a text is not a table in some dialect. It is returned rather than thrown, because
/// another dialect may fit.
struct Fault {
  Index line = 0;
  std::string cause;

  explicit operator bool() const { return line > 0; }
};

class RowSplitter {
 public:
  RowSplitter(std::string_view text, Index first_line, Dialect dialect)
      : rest_(text), line_(first_line), dialect_(dialect) {}

  bool done() const { return rest_.empty(); }
  /// The line number of the next row, and the text from that row on.
  Index line() const { return line_; }
  std::string_view rest() const { return rest_; }

  Fault next(std::vector<Field>& fields) {
    fields.clear();
    while (fields.size() < max_fields) {
      if (dialect_.padded) skip_spaces();
      if (dialect_.quotes && rest_.starts_with('"')) {
        if (Fault fault = take_quoted(fields)) return fault;
      } else {
        take_plain(fields);
      }
      if (rest_.empty()) return {};
      const bool ends_row = rest_.front() == '\n';
      rest_.remove_prefix(1);
      if (ends_row) {
        ++line_;
        return {};
      }
    }
    return {line_, join("more fields than the limit of ", max_fields)};
  }

 private:
  bool ends_field(char c) const { return c == dialect_.separator || c == '\n'; }

  void skip_spaces() {
    while (rest_.starts_with(' ') && dialect_.separator != ' ') rest_.remove_prefix(1);
  }

  void take_plain(std::vector<Field>& fields) {
    std::size_t end = 0;
    while (end < rest_.size() && !ends_field(rest_[end])) ++end;
    std::string_view raw = rest_.substr(0, end);
    rest_.remove_prefix(end);
    while (dialect_.padded && raw.ends_with(' ')) raw.remove_suffix(1);
    fields.push_back({raw, false});
  }

  Fault take_quoted(std::vector<Field>& fields) {
    const std::string_view start = rest_;
    const Index first_line = line_;
    std::size_t close = start.find('"', 1);
    while (close != std::string_view::npos && start.substr(close + 1).starts_with('"')) {
      close = start.find('"', close + 2);
    }
    if (close == std::string_view::npos) {
      return {first_line, "an unclosed quote at " + excerpt(start)};
    }
    const std::string_view raw = start.substr(1, close - 1);
    line_ += std::count(raw.begin(), raw.end(), '\n');
    rest_.remove_prefix(close + 1);
    skip_spaces();
    if (rest_.empty() || ends_field(rest_.front())) {
      fields.push_back({raw, true});
      return {};
    }
    if (line_ > first_line) {
      return {first_line, join("an unclosed quote at ", excerpt(start), ": the next one, on line ",
                               line_, ", does not end a field")};
    }
    return {first_line, join("text follows the closing quote in ", excerpt(start),
                             "; a quote inside a quoted field is written twice")};
  }

  std::string_view rest_;
  Index line_;
  Dialect dialect_;
};

}  // namespace retape::detail::delimited
