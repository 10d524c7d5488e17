// Escapes text for XML and SVG files. Needs nlohmann-json.
#pragma once

#include <string>

#include "retape/core/macros.hpp"

namespace retape::io {

/// Makes any bytes valid as the content of an XML element. Invalid UTF-8 is replaced.
std::string xml_text(const std::string& bytes);

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/xml_text.ipp"
#endif
