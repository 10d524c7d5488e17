// The reader of --config files, which names a key that is wrong.
#pragma once

#include <CLI/CLI.hpp>

#include <algorithm>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/cli/config_text.hpp"
#include "retape/cli/spelling.hpp"
#include "retape/core/error.hpp"

namespace retape::detail::command_line {

/// CLI11's TOML, from a file with any line ends, in UTF-8, UTF-16 or UTF-32.
class ConfigFile final : public CLI::ConfigTOML {
 public:
  /// CLI11 would take a '#' inside quotes for a comment, so comments are removed here instead.
  explicit ConfigFile(const CLI::App& app) : app_(app) { comment('\0'); }

  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    std::string bytes(max_bytes + 1, '\0');
    bytes.resize(input.read(bytes.data(), std::ssize(bytes)).gcount());
    if (bytes.size() > max_bytes) refuse("it is larger than 1 MiB");
    const std::optional<std::string> text = decoded(std::move(bytes));
    if (!text) refuse("it is not valid UTF-8; save the file as UTF-8");

    std::stringstream clean;
    for (std::string_view rest = *text; !rest.empty();) {
      const std::string_view line = without_comment(next_line(rest));
      const std::size_t equals = std::min(line.find('='), line.size());
      clean << trimmed(line.substr(0, equals));
      if (equals < line.size()) clean << '=' << value_from(line.substr(equals + 1), rest);
      clean << '\n';
    }
    std::vector<CLI::ConfigItem> items = CLI::ConfigTOML::from_config(clean);
    for (const CLI::ConfigItem& item : items) check_key(item);
    return items;
  }

 private:
  static constexpr std::size_t max_bytes = 1U << 20U;

  [[noreturn]] void refuse(const std::string& cause) const {
    fail("--config", app_.get_config_ptr()->results().back(), ": ", cause);
  }

  static std::string_view without_comment(std::string_view line) {
    char quote = 0;
    for (std::size_t k = 0; k < line.size(); ++k) {
      if (quote == 0 && line[k] == '#') return trimmed(line.substr(0, k));
      if (line[k] == quote) {
        quote = 0;
      } else if (quote == 0 && (line[k] == '"' || line[k] == '\'')) {
        quote = line[k];
      }
    }
    return trimmed(line);
  }

  /// An array goes on through the `rest` of the lines, which CLI11 2.1 reads only on one.
  std::string value_from(std::string_view start, std::string_view& rest) const {
    std::string array(trimmed(start));
    if (!array.starts_with('[')) return array;
    while (!array.ends_with(']')) {
      if (rest.empty()) refuse("an array has no closing ]");
      array += without_comment(next_line(rest));
    }
    if (array.ends_with(",]")) array.erase(array.size() - 2, 1);
    return array;
  }

  void check_key(const CLI::ConfigItem& item) const {
    if (item.fullname().find(':') != std::string::npos) {
      refuse("'" + item.fullname() + "' is not TOML, which has lines such as lr = 1e-4");
    }
    if (!item.parents.empty()) {
      refuse("'" + item.parents[0] + "' is a table, but the keys must be at the top level");
    }
    if (app_.get_option_no_throw("--" + item.name) != nullptr) return;
    const std::string nearest = nearest_flag(app_, item.name);
    refuse("there is no key '" + item.name + "'" +
           (nearest.empty() ? "; --help lists them" : "; the nearest is " + nearest));
  }

  const CLI::App& app_;
};

}  // namespace retape::detail::command_line
