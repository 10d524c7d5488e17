#pragma once

#include <unicode/uchar.h>
#include <unicode/ucnv.h>
#include <unicode/utf8.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <memory>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "retape/data/text_file.hpp"

namespace retape::detail {

/// The body of `take_character`, which the loops over a whole file need inlined.
inline std::int32_t decode_utf8(std::string_view text, std::size_t& offset) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data());
  UChar32 character = 0;
  U8_NEXT(bytes, offset, text.size(), character);
  return character;
}

RETAPE_INLINE std::int32_t take_character(std::string_view text, std::size_t& offset) {
  return decode_utf8(text, offset);
}

RETAPE_INLINE std::string_view trim_left(std::string_view text) {
  while (!text.empty()) {
    std::size_t next = 0;
    if (!u_isUWhiteSpace(decode_utf8(text, next))) break;
    text.remove_prefix(next);
  }
  return text;
}

RETAPE_INLINE std::string_view trim_right(std::string_view text) {
  while (!text.empty()) {
    std::size_t last = text.size() - 1;
    while (last > 0 && U8_IS_TRAIL(text[last])) --last;
    std::size_t next = last;
    if (!u_isUWhiteSpace(decode_utf8(text, next)) || next < text.size()) break;
    text = text.substr(0, last);
  }
  return text;
}

}  // namespace retape::detail

namespace retape::data {

RETAPE_INLINE std::string_view trim(std::string_view text) {
  return detail::trim_right(detail::trim_left(text));
}

}  // namespace retape::data

namespace retape::detail {

RETAPE_INLINE std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

RETAPE_INLINE TextFile::TextFile(const std::filesystem::path& path, std::string_view op,
                                 Index max_bytes)
    : name_(path.string()), op_(op) {
  std::error_code error;
  const auto size = static_cast<Index>(std::filesystem::file_size(path, error));
  if (error) refuse(error.message());
  if (size > max_bytes) refuse(join("its ", size, " bytes exceed the limit of ", max_bytes));
  text_.resize(static_cast<std::size_t>(size));
  if (!std::ifstream(path, std::ios::binary).read(text_.data(), size)) {
    refuse(std::generic_category().message(errno));
  }
  normalize();
}

RETAPE_INLINE TextFile::TextFile(std::string name, std::string_view op, std::string bytes)
    : name_(std::move(name)), op_(op), text_(std::move(bytes)) {
  normalize();
}

RETAPE_INLINE TextFile::TextFile(std::string name, std::string_view op, std::string bytes,
                                 const char* encoding)
    : name_(std::move(name)), op_(op), text_(std::move(bytes)) {
  convert_from(encoding, "declares the encoding ");
  normalize();
}

RETAPE_INLINE void TextFile::refuse(Index line, const std::string& cause) const {
  fail(op_, place(line), ": ", cause);
}

RETAPE_INLINE void TextFile::normalize() {
  decode();
  check_characters();
  unify_line_ends();
}

RETAPE_INLINE void TextFile::decode() {
  UErrorCode status = U_ZERO_ERROR;
  const auto head = static_cast<std::int32_t>(std::min<std::size_t>(text_.size(), 8));
  const char* encoding = ucnv_detectUnicodeSignature(text_.data(), head, nullptr, &status);
  if (encoding == nullptr || std::string_view(encoding) == "UTF-8") return;
  convert_from(encoding, "starts as ");
}

RETAPE_INLINE void TextFile::convert_from(const char* encoding, std::string_view claim) {
  UErrorCode status = U_ZERO_ERROR;
  if (text_.size() > (1U << 30U)) {  // ICU counts in 32 bits
    refuse(join(encoding, " is read up to 1 GiB; save the file as UTF-8"));
  }
  const std::unique_ptr<UConverter, void (*)(UConverter*)> converter(ucnv_open(encoding, &status),
                                                                     &ucnv_close);
  if (!converter) refuse(join("it ", claim, encoding, ", which is unknown; save it as UTF-8"));
  ucnv_setToUCallBack(converter.get(), UCNV_TO_U_CALLBACK_STOP, nullptr, nullptr, nullptr, &status);
  const auto size = static_cast<std::int32_t>(text_.size());
  // A character of one byte can take three in UTF-8.
  const Index growth = ucnv_getMinCharSize(converter.get()) == 1 ? Index{2} * size : size / 2;
  const auto room = static_cast<std::int32_t>(std::min<Index>(size + growth, INT32_MAX));
  std::string decoded(room, '\0');
  const std::int32_t length = ucnv_toAlgorithmic(UCNV_UTF8, converter.get(), decoded.data(), room,
                                                 text_.data(), size, &status);
  if (U_FAILURE(status)) {
    refuse(
        join("it ", claim, encoding, ", but is cut short or damaged (", u_errorName(status), ")"));
  }
  decoded.resize(length);
  text_ = std::move(decoded);
}

RETAPE_INLINE void TextFile::check_characters() const {
  const std::string_view text = text_;
  Index line = 1;
  UChar32 previous = 0;
  for (std::size_t offset = 0; offset < text.size();) {
    const UChar32 character = decode_utf8(text, offset);
    if (character <= 0) {
      refuse_known_formats();
      refuse(line, character == 0 ? "a NUL byte: the file is binary, or UTF-16 without a "
                                    "byte-order mark; save it as UTF-8"
                                  : "not valid UTF-8; save the file as UTF-8");
    }
    if (character == '\r' || (character == '\n' && previous != '\r')) ++line;
    previous = character;
  }
}

RETAPE_INLINE void TextFile::refuse_known_formats() const {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 8> formats{{
      {"PK\x03\x04", "an xlsx workbook or another zip archive, not text; export or unpack it"},
      {"\xD0\xCF\x11\xE0", "an xls workbook, not text; export it as CSV in UTF-8"},
      {"PAR1", "a Parquet file, not text; as a table, it needs a name that ends in .parquet"},
      {"ARROW1", "an Arrow file, not text; export it as CSV or JSON Lines"},
      {"\x1F\x8B", "compressed with gzip; unpack it first"},
      {"BZh", "compressed with bzip2; unpack it first"},
      {"\xFD\x37zXZ", "compressed with xz; unpack it first"},
      {"\x28\xB5\x2F\xFD", "compressed with zstd; unpack it first"},
  }};
  for (const auto& [signature, cause] : formats) {
    if (text_.starts_with(signature)) refuse(join("it is ", cause));
  }
}

RETAPE_INLINE void TextFile::unify_line_ends() {
  constexpr std::string_view mark = "\xEF\xBB\xBF";
  const std::string_view text = text_;
  std::size_t size = 0;
  bool at_line_start = true;
  for (std::size_t offset = 0; offset < text.size();) {
    if (at_line_start && text.substr(offset).starts_with(mark)) {
      offset += mark.size();
      continue;
    }
    const char byte = text[offset++];
    if (byte == '\r' && text.substr(offset).starts_with('\n')) ++offset;
    at_line_start = byte == '\r' || byte == '\n';
    text_[size++] = at_line_start ? '\n' : byte;
  }
  text_.resize(size);
}

}  // namespace retape::detail

namespace retape::data {

RETAPE_INLINE std::string read_text(const std::filesystem::path& path, const TextOptions& options) {
  const detail::TextFile file(path, "read_text", options.max_bytes);
  if (is_blank(file.text())) file.refuse("there is no text in it");
  return std::string(file.text());
}

RETAPE_INLINE std::vector<std::string> read_lines(const std::filesystem::path& path,
                                                  const TextOptions& options) {
  const detail::TextFile file(path, "read_lines", options.max_bytes);
  std::vector<std::string> lines;
  for (std::string_view rest = file.text(); !rest.empty();) {
    const std::string_view line = detail::trim_right(detail::take_line(rest));
    if (!line.empty()) lines.emplace_back(line);
  }
  if (lines.empty()) file.refuse("there is no text in it");
  return lines;
}

}  // namespace retape::data
