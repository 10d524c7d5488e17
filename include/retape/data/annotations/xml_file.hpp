// An XML file in the encoding that it declares. Needs pugixml and ICU.
#pragma once

#include <pugixml.hpp>
#include <unicode/ucnv.h>

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

#include "retape/data/text_file.hpp"

namespace retape::detail {

class XmlFile {
 public:
  XmlFile(const std::filesystem::path& path, std::string_view op) {
    const std::string name = path.string();
    std::error_code error;
    const auto size = static_cast<Index>(std::filesystem::file_size(path, error));
    require(!error, op, name, ": ", error.message());
    require(size <= max_bytes, op, name, ": it exceeds the limit of ", max_bytes, " bytes");
    std::string bytes(size, '\0');
    if (!std::ifstream(path, std::ios::binary).read(bytes.data(), size)) {
      fail(op, name, ": ", std::generic_category().message(errno));
    }

    pugi::xml_parse_result parsed = document_.load_buffer(bytes.data(), bytes.size(), flags);
    // pugixml knows Unicode and Latin-1, and takes any other encoding for UTF-8.
    const std::string declared = document_.child("xml").attribute("encoding").value();
    const bool marked = bytes.starts_with("\xEF\xBB\xBF");
    if (parsed.encoding == pugi::encoding_utf8 && !marked && needs_converting(declared)) {
      const TextFile file(name, op, std::move(bytes), declared.c_str());
      parsed =
          document_.load_buffer(file.text().data(), file.text().size(), flags, pugi::encoding_utf8);
    }
    require(static_cast<bool>(parsed), op, name, ": not valid XML at byte ", parsed.offset, ": ",
            parsed.description());
    for (const pugi::xml_node node : document_.children()) {
      require(std::string_view(node.value()).find("<!ENTITY") == std::string_view::npos, op, name,
              ": its DOCTYPE defines entities, which are not expanded; write their texts out");
    }
  }

  pugi::xml_node document() const { return document_.root(); }

  /// Returns an element's text without outer white space. Comments may divide it into pieces.
  static std::string text_of(const pugi::xml_node& element) {
    std::string text;
    for (const pugi::xml_node piece : element.children()) text += piece.value();
    return std::string(trim(text));
  }

 private:
  static constexpr Index max_bytes = Index{64} << 20;
  static constexpr unsigned flags =
      pugi::parse_default | pugi::parse_declaration | pugi::parse_doctype;

  /// A declaration of UTF-16 that reads as ASCII is left over from before the file was saved.
  static bool needs_converting(const std::string& encoding) {
    for (const char* unicode : {"", "UTF-8", "UTF-16", "UTF-16LE", "UTF-16BE", "UTF-32"}) {
      if (ucnv_compareNames(encoding.c_str(), unicode) == 0) return false;
    }
    return true;
  }

  pugi::xml_document document_;
};

}  // namespace retape::detail
