// Turns the values of a Parquet column into the cells that JSON Lines would give.
#pragma once

#include <arrow/array/array_binary.h>
#include <arrow/array/array_dict.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/float16.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/data/json.hpp"
#include "retape/data/table/class_labels.hpp"
#include "retape/data/table/json_row.hpp"
#include "retape/data/table/parquet_file.hpp"
#include "retape/data/table/types.hpp"
#include "retape/data/text_file.hpp"

namespace retape::detail {

/// The double with the shortest digits that identify `value`. Widening 0.1f would add eight more.
inline double with_shortest_digits(float value) {
  std::array<char, 32> digits{};
  char* const first = digits.data();
  const char* const last =
      std::to_chars(first, first + digits.size(), value, std::chars_format::scientific).ptr;
  double wide = value;
  std::from_chars(first, last, wide);
  return wide;
}

inline double with_shortest_digits(arrow::util::Float16 value) {
  std::array<char, 32> digits{};
  char* const first = digits.data();
  for (int decimals = 0; decimals < 5; ++decimals) {
    const char* const last = std::to_chars(first, first + digits.size(), value.ToDouble(),
                                           std::chars_format::scientific, decimals)
                                 .ptr;
    double wide = 0;
    std::from_chars(first, last, wide);
    if (arrow::util::Float16::FromDouble(wide) == value) return wide;
  }
  return value.ToDouble();
}

class ParquetCells {
 public:
  /// Refuses a column whose type has no cells. `name` is the caller's spelling of it.
  ParquetCells(const ParquetFile& file, int field, std::string name,
               const data::TableOptions& options)
      : file_(file), name_(std::move(name)), keep_gaps_(options.keep_gaps) {
    const arrow::Field& column = *file.schema().field(field);
    const arrow::DataType* type = column.type().get();
    if (is_list(*type) && std::ranges::count(options.lists, name_) == 0) {
      file.refuse(join("'", name_, "' is an array, not a string, a number or a boolean"));
    }
    for (int depth = 1; is_list(*type); ++depth) {
      if (depth > max_json_depth) file.refuse(join("'", name_, "' is nested too deeply"));
      type = type->field(0)->type().get();
    }
    if (type->id() == arrow::Type::DICTIONARY) {
      type = static_cast<const arrow::DictionaryType*>(type)->value_type().get();
    }
    if (!is_plain(type->id())) {
      file.refuse(join("'", name_, "' has the type ", column.type()->ToString(),
                       ", but a cell needs strings, integers, floats or booleans"));
    }
    const auto& metadata = file.schema().metadata();
    if (const int key = metadata ? metadata->FindKey("huggingface") : -1;
        key >= 0 && arrow::is_integer(type->id())) {
      const std::string place = file.name() + ": its metadata 'huggingface'";
      classes_ = class_label_names(parse_json(metadata->value(key), ParquetFile::op, place),
                                   column.name());
    }
  }

  /// The cell for `values[i]`, which is in this `row` of the file.
  std::string cell(const arrow::Array& values, Index i, Index row, Index bytes_left) const {
    Progress progress{.row = row, .bytes_left = bytes_left};
    const nlohmann::json value = json_at(values, i, progress);
    if (!value.is_null()) return json_cell(value);
    if (!keep_gaps_) refuse(progress, join("is ", progress.gap));
    return "";
  }

 private:
  struct Progress {
    Index row;
    Index bytes_left;  ///< a list can repeat one long entry of a dictionary many times
    std::size_t values = 0;
    std::string_view gap = "null, not a string, a number or a boolean";
  };

  static bool is_list(const arrow::DataType& type) {
    return arrow::is_list(type.id()) || arrow::is_list_view(type.id());
  }

  static bool is_plain(arrow::Type::type id) {
    return id == arrow::Type::NA || id == arrow::Type::BOOL || id == arrow::Type::STRING_VIEW ||
           arrow::is_string(id) || arrow::is_integer(id) || arrow::is_floating(id);
  }

  template <class Array>
  static auto view(const arrow::Array& values, Index i) {
    return static_cast<const Array&>(values).GetView(i);
  }

  nlohmann::json json_at(const arrow::Array& values, Index i, Progress& at) const {
    if (++at.values > max_json_values) refuse(at, join("has over ", max_json_values, " values"));
    if (values.IsNull(i)) return nullptr;
    using arrow::Type;
    switch (values.type_id()) {
      case Type::BOOL:
        return view<arrow::BooleanArray>(values, i);
      case Type::INT8:
        return integer(Index{view<arrow::Int8Array>(values, i)}, at);
      case Type::INT16:
        return integer(Index{view<arrow::Int16Array>(values, i)}, at);
      case Type::INT32:
        return integer(Index{view<arrow::Int32Array>(values, i)}, at);
      case Type::INT64:
        return integer(Index{view<arrow::Int64Array>(values, i)}, at);
      case Type::UINT8:
        return integer(Index{view<arrow::UInt8Array>(values, i)}, at);
      case Type::UINT16:
        return integer(Index{view<arrow::UInt16Array>(values, i)}, at);
      case Type::UINT32:
        return integer(Index{view<arrow::UInt32Array>(values, i)}, at);
      case Type::UINT64:
        return integer(view<arrow::UInt64Array>(values, i), at);
      case Type::HALF_FLOAT:
        return number(with_shortest_digits(
                          arrow::util::Float16::FromBits(view<arrow::HalfFloatArray>(values, i))),
                      at);
      case Type::FLOAT:
        return number(with_shortest_digits(view<arrow::FloatArray>(values, i)), at);
      case Type::DOUBLE:
        return number(view<arrow::DoubleArray>(values, i), at);
      case Type::STRING:
        return text(view<arrow::StringArray>(values, i), at);
      case Type::LARGE_STRING:
        return text(view<arrow::LargeStringArray>(values, i), at);
      case Type::STRING_VIEW:
        return text(view<arrow::StringViewArray>(values, i), at);
      case Type::DICTIONARY:
        return entry(static_cast<const arrow::DictionaryArray&>(values), i, at);
      case Type::LIST:
        return list<arrow::ListArray>(values, i, at);
      case Type::LARGE_LIST:
        return list<arrow::LargeListArray>(values, i, at);
      case Type::FIXED_SIZE_LIST:
        return list<arrow::FixedSizeListArray>(values, i, at);
      case Type::LIST_VIEW:
        return list<arrow::ListViewArray>(values, i, at);
      case Type::LARGE_LIST_VIEW:
        return list<arrow::LargeListViewArray>(values, i, at);
      default:
        refuse(at, join("has the type ", values.type()->ToString()));
    }
  }

  nlohmann::json integer(auto value, Progress& at) const {
    if (classes_.empty()) return value;
    if (std::cmp_equal(value, -1)) {
      at.gap = "-1, which marks a row without a label";
      return nullptr;
    }
    if (std::cmp_less(value, 0) || std::cmp_greater_equal(value, classes_.size())) {
      refuse(at, join("is ", value, ", but the file names only ", classes_.size(), " classes"));
    }
    return text(classes_[static_cast<std::size_t>(value)], at);
  }

  /// JSON has only finite numbers, and pandas writes null for the others.
  static nlohmann::json number(double value, Progress& at) {
    if (std::isfinite(value)) return value;
    at.gap = std::isnan(value) ? "NaN, not a finite number" : "infinite, not a finite number";
    return nullptr;
  }

  nlohmann::json text(std::string_view value, Progress& at) const {
    at.bytes_left -= std::ssize(value);
    if (at.bytes_left < 0) file_.refuse_unpacked_size();
    for (std::size_t offset = 0; offset < value.size();) {
      if (static_cast<unsigned char>(value[offset]) < 0x80) {
        ++offset;
      } else if (take_character(value, offset) < 0) {
        refuse(at, "is not valid UTF-8");
      }
    }
    return value;
  }

  nlohmann::json entry(const arrow::DictionaryArray& values, Index i, Progress& at) const {
    const Index index = values.GetValueIndex(i);
    if (index < 0 || index >= values.dictionary()->length()) {
      refuse(at, "is damaged: it points outside its dictionary");
    }
    return json_at(*values.dictionary(), index, at);
  }

  template <class Array>
  nlohmann::json list(const arrow::Array& values, Index i, Progress& at) const {
    const auto& lists = static_cast<const Array&>(values);
    nlohmann::json items = nlohmann::json::array();
    for (Index item = 0; item < lists.value_length(i); ++item) {
      items.push_back(json_at(*lists.values(), lists.value_offset(i) + item, at));
    }
    return items;
  }

  [[noreturn]] void refuse(const Progress& at, const std::string& cause) const {
    file_.refuse(join("row ", at.row, ": '", name_, "' ", cause));
  }

  const ParquetFile& file_;
  std::string name_;
  bool keep_gaps_;
  std::vector<std::string> classes_;  ///< empty unless the integers stand for names
};

}  // namespace retape::detail
