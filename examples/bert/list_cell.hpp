// A table's cell that holds a list, as JSON or as pandas and NumPy print one.
#pragma once

#include <nlohmann/json.hpp>
#include <unicode/uchar.h>
#include <unicode/unistr.h>

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <retape/data/text_file.hpp>

#include "../common/label_checks.hpp"
#include "../common/text.hpp"

namespace trainer {

using Strings = std::vector<std::string>;

/// The parts of `text` between any of the `separators`, without the blank ones.
inline Strings split_at(std::string_view text, std::string_view separators) {
  Strings parts;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = std::min(text.find_first_of(separators, at), text.size());
    if (const auto part = rt::data::trim(text.substr(at, end - at)); !part.empty())
      parts.emplace_back(part);
    at = end + 1;
  }
  return parts;
}

/// The parts of `text` between Unicode's white space, as Python's `split` gives them.
inline Strings split_words(std::string_view text) {
  icu::UnicodeString plain = icu::UnicodeString::fromUTF8(text);
  for (std::int32_t at = 0; at < plain.length(); ++at) {
    if (u_isUWhiteSpace(plain[at])) plain.setCharAt(at, u' ');
  }
  std::string spaced;
  return split_at(plain.toUTF8String(spaced), " ");
}

/// Resolves the backslashes with which Python writes quotes and invisible characters.
inline std::optional<std::string> unescaped(std::string_view text) {
  const icu::UnicodeString plain = icu::UnicodeString::fromUTF8(text).unescape();
  if (plain.length() == 0 && !text.empty()) return std::nullopt;
  std::string result;
  plain.toUTF8String(result);
  return result;
}

/// Reads the inside of ['a', "b's"], ['a' 'b'] or [1 2].
inline std::optional<Strings> python_items(std::string_view text) {
  constexpr std::string_view gaps = ", \n";
  Strings items;
  for (std::size_t at = text.find_first_not_of(gaps); at < text.size();
       at = text.find_first_not_of(gaps, at)) {
    const char quote = text[at];
    if (quote != '\'' && quote != '"') {
      items.emplace_back(text.substr(at, text.find_first_of(gaps, at) - at));
      at += items.back().size();
      if (items.back().find_first_not_of("0123456789.") != std::string::npos ||
          items.back() == "...")
        return std::nullopt;
      continue;
    }
    const std::size_t start = at + 1;
    for (at = start; at < text.size() && text[at] != quote; ++at) {
      if (text[at] != '\\') continue;
      // Python writes only these escapes, and ICU would drop the backslash of another.
      ++at;
      if (text.substr(at, 1).find_first_of(R"(\'"tnrxuU)") != 0) return std::nullopt;
    }
    if (at >= text.size()) return std::nullopt;
    const std::optional<std::string> item = unescaped(text.substr(start, at - start));
    if (!item) return std::nullopt;
    items.push_back(*item);
    ++at;
  }
  return items;
}

/// Gives nothing unless the cell is a list of texts or numbers, or Python's tuple or set of them.
inline std::optional<Strings> list_in(std::string_view cell) {
  cell = rt::data::trim(cell);
  if (cell == "set()") return Strings{};
  if (cell.empty() || !is_one_of(join(cell.front(), cell.back()), {"[]", "()", "{}"}))
    return std::nullopt;
  const nlohmann::json list = nlohmann::json::parse(cell, nullptr, false);
  if (!list.is_array()) return python_items(cell.substr(1, cell.size() - 2));
  Strings items;
  for (const nlohmann::json& item : list) {
    if (!item.is_string() && !item.is_number()) return std::nullopt;
    items.push_back(item.is_string() ? item.get<std::string>() : item.dump());
  }
  return items;
}

/// The end of a message about a cell that is no list, if NumPy is the cause.
inline const char* shortened_list(std::string_view cell) {
  return cell.find(" ...") == std::string_view::npos
             ? ""
             : "; NumPy has left out its middle, so call tolist() before you save it";
}

}  // namespace trainer
