#pragma once

#include <iostream>
#include <sstream>
#include <string>
#include <string_view>

#include "retape/core/error.hpp"

namespace retape::detail {

RETAPE_INLINE void Printable::print_text(std::ostream& out, const void* text) {
  out << static_cast<const char*>(text);
}

RETAPE_INLINE std::string join_all(std::initializer_list<Printable> parts) {
  std::ostringstream text;
  for (const Printable& part : parts) part.print_to(text);
  return text.str();
}

RETAPE_INLINE void fail_with(std::string_view op, std::initializer_list<Printable> parts) {
  throw Error(join_all({op, ": ", join_all(parts)}));
}

RETAPE_INLINE void print_warning(const std::string& message) {
  std::cerr << "warning: " + message + '\n';
}

RETAPE_INLINE void refuse_undefined(const char* type) {
  fail(type, "it is undefined: default-constructed or moved from");
}

}  // namespace retape::detail
