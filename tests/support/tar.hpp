// Writes tar archives by hand, so that they owe nothing to the library that reads them.
#pragma once

#include <numeric>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

namespace retape::testing {

/// Names and contents.
using TarMembers = std::vector<std::pair<std::string, std::string>>;

inline std::string tar_bytes(const TarMembers& members) {
  std::string bytes;
  for (const auto& [name, content] : members) {
    std::string header(512, '\0');
    const auto put = [&](std::size_t at, const std::string& text) {
      header.replace(at, text.size(), text);
    };
    const auto octal = [](std::size_t value, std::size_t digits) {
      std::ostringstream text;
      text << std::oct << value;
      return std::string(digits - text.str().size(), '0') + text.str();
    };
    put(0, name);
    put(100, "0000644");
    put(124, octal(content.size(), 11));
    put(148, name.ends_with('/') ? "        5" : "        0");
    put(257, std::string("ustar") + '\0' + "00");
    const auto add = [](std::size_t sum, char c) { return sum + static_cast<unsigned char>(c); };
    put(148, octal(std::accumulate(header.begin(), header.end(), std::size_t{0}, add), 6) + '\0');
    bytes += header + content + std::string((512 - content.size() % 512) % 512, '\0');
  }
  return bytes + std::string(1024, '\0');
}

}  // namespace retape::testing
