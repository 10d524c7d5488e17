// Finds a column by its name, for the readers of every table format.
#pragma once

#include <unicode/bytestream.h>
#include <unicode/normalizer2.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"
#include "retape/data/table/types.hpp"
#include "retape/data/text_file.hpp"

namespace retape::detail {

/// Quotes the start of a text for an error message: one line, cut between two characters.
inline std::string excerpt(std::string_view text) {
  std::size_t end = 0;
  while (end < std::min<std::size_t>(text.size(), 40) && text[end] != '\n') {
    take_character(text, end);
  }
  return join('\'', text.substr(0, end), end < text.size() ? "...'" : "'");
}

/// The names in a header, or the keys of a JSON object.
class ColumnNames {
 public:
  std::vector<std::string> names;

  /// Returns the columns of exactly this name. If there are none, it returns those that differ from
  /// it only in letter case, Unicode form, spaces, '_' and '-'.
  std::vector<std::size_t> matches(const std::string& wanted) const {
    std::vector<std::size_t> found;
    for (std::size_t i = 0; i < names.size(); ++i) {
      if (names[i] == wanted) found.push_back(i);
    }
    if (!found.empty()) return found;
    const std::string loose = loosened(wanted);
    for (std::size_t i = 0; i < names.size() && !loose.empty(); ++i) {
      if (loosened(names[i]) == loose) found.push_back(i);
    }
    return found;
  }

  /// Returns the one matching column, or throws. `kind` is "column" or "key".
  std::size_t find(const std::string& wanted, const TextFile& file, Index line,
                   std::string_view kind) const {
    return find(wanted, file.op(), file.place(line), kind);
  }

  std::size_t find(const std::string& wanted, std::string_view op, const std::string& place,
                   std::string_view kind) const {
    const std::vector<std::size_t> found = matches(wanted);
    if (found.empty()) {
      throw data::MissingColumn(
          join(op, ": ", place, ": no ", kind, " '", wanted, "'; the ", kind, "s are ", listed()),
          wanted);
    }
    if (found.size() > 1) {
      fail(op, place, ": duplicate ", kind, "s: both ", excerpt(names[found[0]]), " and ",
           excerpt(names[found[1]]), " match '", wanted, "'");
    }
    return found.front();
  }

 private:
  static std::string loosened(std::string_view name) {
    constexpr std::size_t longest = 1024;  // longer text is data, and not worth folding
    if (name.size() > longest) return std::string(name);
    UErrorCode status = U_ZERO_ERROR;
    const icu::Normalizer2* folding = icu::Normalizer2::getNFKCCasefoldInstance(status);
    require(U_SUCCESS(status), "read_table", "ICU failed with ", u_errorName(status));
    std::string folded;
    icu::StringByteSink<std::string> sink(&folded);
    folding->normalizeUTF8(0, {name.data(), static_cast<std::int32_t>(name.size())}, sink, nullptr,
                           status);
    std::erase_if(folded, [](char c) {
      return std::string_view(" \t\n_-").find(c) != std::string_view::npos;
    });
    return folded;
  }

  std::string listed() const {
    constexpr std::size_t most = 30;
    std::string list = names.empty() ? "none" : "";
    for (std::size_t i = 0; i < std::min(names.size(), most); ++i) {
      list.append(i == 0 ? "" : ", ").append(excerpt(names[i]));
    }
    return names.size() > most ? join(list, " and ", names.size() - most, " more") : list;
  }
};

}  // namespace retape::detail
