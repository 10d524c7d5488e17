// Tables with one JSON object on each line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "retape/data/table/columns.hpp"
#include "retape/data/table/json_row.hpp"
#include "retape/data/text_file.hpp"

namespace retape::detail {

inline void check_json_line(const TextFile& file, Index line, std::string_view text) {
  const std::string rule = ", but JSON Lines has one whole object on each line";
  if (text.starts_with('[')) {
    file.refuse(line, "a JSON array starts here" + rule +
                          ". A file that is one array needs a name that ends in .json");
  }
  if (text.starts_with('{') && is_blank(text.substr(1))) {
    file.refuse(line, "an object is spread over several lines" + rule);
  }
  if (!text.starts_with('{')) file.refuse(line, join("it holds ", excerpt(text), rule));
}

inline data::Table read_json_lines(const TextFile& file, const std::vector<std::string>& wanted,
                                   const data::TableOptions& options) {
  JsonRows rows(wanted.size(), options.keep_gaps);
  std::string_view rest = file.text();
  for (Index line = 1; !rest.empty(); ++line) {
    const std::string_view text = trim_left(take_line(rest));
    if (text.empty()) continue;
    // Before any row, such a line shows that the file has another layout, in which lines are no
    // rows.
    if (!rows.has_good_row() && (text.starts_with('[') || is_blank(text.substr(1))))
      check_json_line(file, line, text);
    rows.add(line, [&] {
      check_json_line(file, line, text);
      return json_cells(file, line, text, wanted, options);
    });
  }
  return rows.take();
}

}  // namespace retape::detail
