#pragma once

#include <string>
#include <string_view>

#include "retape/tensor/formula.hpp"

namespace retape::detail {

RETAPE_INLINE void append_name(std::string& names, std::string_view name) {
  names.append(names.empty() ? "" : "+").append(name);
}

RETAPE_INLINE std::string description_by(void (*describe)(std::string&)) {
  std::string names;
  describe(names);
  return names;
}

}  // namespace retape::detail
