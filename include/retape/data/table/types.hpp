// The result of `read_table`, its error for a missing column, and its options.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/text_file.hpp"

namespace retape::data {

/// What `read_table` returns: `columns[column][row]`, as text. Its size is the number of rows.
struct Table {
  std::vector<std::vector<std::string>> columns;  ///< in the order asked for
  std::vector<Index> lines;  ///< where each row starts, from 1; in Parquet, its number
  /// With `keep_gaps`, why a row of JSON could not be read, by row. Its cells are empty.
  std::map<Index, std::string> faults{};

  Index size() const { return std::ssize(lines); }
};

/// The header, a row of JSON or a Parquet schema lacks a column that was asked for.
class MissingColumn : public Error {
 public:
  MissingColumn(const std::string& message, std::string name)
      : Error(message), column(std::move(name)) {}

  std::string column;
};

/// What a double quote at the start of a field means.
enum class Quoting {
  automatic,  ///< as `quoted` between commas and semicolons; between tabs or pipes, the file
              ///< decides
  quoted,     ///< it encloses the field, in which two quotes stand for one
  literal,    ///< it is part of the text
};

struct TableOptions {
  Quoting quoting = Quoting::automatic;
  /// A larger file is refused, and so is Parquet whose wanted columns unpack to more.
  Index max_bytes = detail::default_max_text_bytes;
  /// The columns in which JSON or Parquet may have an array. The cell is then that array's JSON
  /// text.
  std::vector<std::string> lists{};
  /// Keeps the place of each row that lacks a value, with empty cells: a null, a row of "" or of
  /// separators, and a row of JSON that cannot be read.
  bool keep_gaps = false;
};

}  // namespace retape::data
