#pragma once

#include <nlohmann/json.hpp>

#include <string>

#include "retape/core/error.hpp"
#include "retape/io/xml_text.hpp"

namespace retape::io {

RETAPE_INLINE std::string xml_text(const std::string& bytes) {
  const auto utf8 =
      nlohmann::json::parse(
          nlohmann::json(bytes).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace))
          .get<std::string>();
  std::string text;
  for (const char c : utf8) {
    if (c == '&' || c == '<' || c == '>') {
      text += detail::join("&#", static_cast<int>(c), ';');
    } else {
      text += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
    // XML has no U+FFFE and U+FFFF, so they become the replacement character.
    if (text.ends_with("\xEF\xBF\xBE") || text.ends_with("\xEF\xBF\xBF")) text.back() = '\xBD';
  }
  return text;
}

}  // namespace retape::io
