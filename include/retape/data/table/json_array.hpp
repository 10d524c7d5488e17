// Tables that are one JSON array of objects. Each row is parsed by itself, so that its line is
// known, and so that the limits on JSON apply to a row, as they do in JSON Lines.
#pragma once

#include <algorithm>
#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "retape/data/table/columns.hpp"
#include "retape/data/table/json_row.hpp"
#include "retape/data/text_file.hpp"

namespace retape::detail {

class JsonArrayReader {
 public:
  /// The file's text must start with "[", apart from white space.
  explicit JsonArrayReader(const TextFile& file) : file_(file), rest_(file.text()) { advance(0); }

  data::Table read(const std::vector<std::string>& wanted, const data::TableOptions& options) {
    JsonRows rows(wanted.size(), options.keep_gaps);
    take('[');
    if (rest_.starts_with(']')) file_.refuse("no rows: the array is empty");
    do {
      const bool is_gap = options.keep_gaps && rest_.starts_with("null");
      if (!is_gap && !rest_.starts_with('{')) refuse_next("a row, which is an object in braces");
      const std::string_view row = rest_.substr(0, is_gap ? 4 : row_bytes());
      rows.add(line_, [&] {
        if (is_gap) file_.refuse(line_, "the row is null");
        return json_cells(file_, line_, row, wanted, options);
      });
      advance(row.size());
    } while (take(','));
    if (!take(']')) refuse_next("',' or ']' after the row");
    if (!rest_.empty()) refuse_next("the end of the file after the array");
    return rows.take();
  }

 private:
  /// Steps over `bytes`, and over the white space after them.
  void advance(std::size_t bytes) {
    const std::string_view next = trim_left(rest_.substr(bytes));
    // An error at the end of the file names the last line that has text.
    const std::size_t passed = next.empty() ? bytes : rest_.size() - next.size();
    line_ += std::ranges::count(rest_.substr(0, passed), '\n');
    rest_ = next;
  }

  bool take(char mark) {
    if (!rest_.starts_with(mark)) return false;
    advance(1);
    return true;
  }

  /// The length of the object that starts here. One that never closes runs to the end of the file,
  /// and the parser then says what is wrong with it.
  std::size_t row_bytes() const {
    for (std::size_t i = 0, depth = 0; i < rest_.size(); ++i) {
      if (rest_[i] == '"') {
        for (++i; i < rest_.size() && rest_[i] != '"';) i += rest_[i] == '\\' ? 2 : 1;
      } else if (rest_[i] == '{') {
        ++depth;
      } else if (rest_[i] == '}' && --depth == 0) {
        return i + 1;
      }
    }
    return rest_.size();
  }

  [[noreturn]] void refuse_next(const char* expected) const {
    const std::string_view found = rest_.substr(0, rest_.find('\n'));
    file_.refuse(line_, join("expected ", expected, ", but ",
                             rest_.empty() ? "the file ends" : join("found ", excerpt(found))));
  }

  const TextFile& file_;
  std::string_view rest_;
  Index line_ = 1;
};

}  // namespace retape::detail
