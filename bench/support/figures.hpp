// The replies that step_server.py reads.
#pragma once

#include <cmath>
#include <iomanip>
#include <map>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace bench {

using Figures = std::map<std::string, double>;

inline std::string json_of(const Figures& figures) {
  std::ostringstream out;
  out.precision(12);
  const char* separator = "{";
  for (const auto& [name, value] : figures) {
    out << std::exchange(separator, ",") << std::quoted(name) << ':';
    if (std::isfinite(value)) {
      out << value;
    } else {
      out << "NaN";  // as Python spells it
    }
  }
  return out.str() + '}';
}

/// A list of items that are JSON already.
inline std::string json_of(const std::vector<std::string>& items) {
  std::string list = "[";
  for (const std::string& item : items) list += (list.size() > 1 ? "," : "") + item;
  return list + ']';
}

}  // namespace bench
