// Reads text files as UTF-8 with "\n" between lines. Needs ICU (the CMake target retape::text).
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"

namespace retape::detail {

inline constexpr Index default_max_text_bytes = Index{4} << 30;

/// Returns the character at `offset`, and moves `offset` past it. The result is negative for
/// invalid UTF-8.
std::int32_t take_character(std::string_view text, std::size_t& offset);

std::string_view trim_left(std::string_view text);

std::string_view trim_right(std::string_view text);

}  // namespace retape::detail

namespace retape::data {

/// Returns `text` without Unicode white space, such as the no-break space, at either end.
std::string_view trim(std::string_view text);

/// Whether `text` is empty, or has only Unicode white space.
inline bool is_blank(std::string_view text) { return detail::trim_left(text).empty(); }

}  // namespace retape::data

namespace retape::detail {

using data::is_blank;
using data::trim;

/// Removes the first line from `text`, and returns it without its line end.
std::string_view take_line(std::string_view& text);

/// A whole file, decoded. Its errors name the file.
class TextFile {
 public:
  TextFile(const std::filesystem::path& path, std::string_view op, Index max_bytes);

  /// Decodes bytes that have been read already, such as a member of an archive.
  TextFile(std::string name, std::string_view op, std::string bytes);

  /// Decodes bytes whose own text declares their `encoding`, as XML does.
  TextFile(std::string name, std::string_view op, std::string bytes, const char* encoding);

  std::string_view text() const { return text_; }
  std::string_view op() const { return op_; }
  std::string place(Index line) const { return name_ + ": line " + std::to_string(line); }

  [[noreturn]] void refuse(const std::string& cause) const { fail(op_, name_, ": ", cause); }
  [[noreturn]] void refuse(Index line, const std::string& cause) const;

 private:
  void normalize();

  /// Converts from the encoding that a byte-order mark names, if there is a mark.
  void decode();

  /// `claim` says, for errors, how the file names its encoding.
  void convert_from(const char* encoding, std::string_view claim);

  void check_characters() const;

  /// Names the format of a file that has proved not to be text, if it is a known one.
  void refuse_known_formats() const;

  /// Turns CRLF and CR into LF. It also drops a byte-order mark from the start of any line, where
  /// concatenating files leaves them.
  void unify_line_ends();

  std::string name_;
  std::string_view op_;
  std::string text_;
};

}  // namespace retape::detail

namespace retape::data {

struct TextOptions {
  Index max_bytes = detail::default_max_text_bytes;  ///< a larger file is refused
};

/// Returns a whole plain text file, in UTF-8 and with "\n" between its lines. It must not be blank.
std::string read_text(const std::filesystem::path& path, const TextOptions& options = {});

/// Returns the lines of a plain text file, without trailing white space and without blank lines.
/// There must be at least one.
std::vector<std::string> read_lines(const std::filesystem::path& path,
                                    const TextOptions& options = {});

}  // namespace retape::data

#ifndef RETAPE_COMPILED
#include "retape/data/text_file.ipp"
#endif
