// Says why a flag was not understood, on the command line or in a --config file.
#pragma once

#include <CLI/CLI.hpp>

#include <algorithm>
#include <limits>
#include <numeric>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <retape/data/text_file.hpp>

#include "retape/train/options.hpp"

namespace trainer {

/// The Levenshtein distance.
inline std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), std::size_t{0});
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t k = 1; k < row.size(); ++k) {
      const std::size_t replaced = diagonal + (letter == b[k - 1] ? 0 : 1);
      diagonal = std::exchange(row[k], std::min({replaced, row[k] + 1, row[k - 1] + 1}));
    }
  }
  return row.back();
}

/// Without dashes, and empty if none is near. A flag that `name` contains is near, and so is one
/// that contains it: other trainers say num_train_epochs for epochs, or batch for batch-size.
inline std::string nearest_flag(const CLI::App& app, std::string name) {
  name = CLI::detail::to_lower(name.substr(0, 100));
  std::ranges::replace(name, '_', '-');
  for (const auto& [theirs, ours] : {std::pair{"learning-rate", "lr"},
                                     {"save-steps", "save-every"},
                                     {"save-total-limit", "keep-saves"},
                                     {"max-grad-norm", "clip-grad-norm"},
                                     {"gradient-accumulation-steps", "accum-steps"},
                                     {"gradient-checkpointing", "grad-checkpointing"}}) {
    if (edit_distance(name, theirs) <= 2) return ours;  // transformers' names
  }
  std::string nearest;
  std::pair<std::size_t, std::size_t> least{std::numeric_limits<std::size_t>::max(), 0};
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& flag : option->get_lnames()) {
      const std::size_t distance = edit_distance(name, flag);
      const bool nested = std::min(name.size(), flag.size()) > 3 &&
                          (name.find(flag) != std::string::npos || flag.starts_with(name));
      if (!nested && distance > std::max<std::size_t>(2, name.size() / 3)) continue;
      const std::pair rank(nested ? std::min<std::size_t>(distance, 3) : distance, distance);
      if (rank < least) {
        least = rank;
        nearest = flag;
      }
    }
  }
  return nearest;
}

/// For the arguments that `app` could not place.
inline std::string explain_extra_arguments(const CLI::App& app) {
  const std::vector<std::string> extras = app.remaining();
  for (const std::string& argument : extras) {
    if (argument.starts_with("–") || argument.starts_with("—")) {
      return "'" + argument + "' starts with a typographic dash; a flag starts with two hyphens";
    }
    const std::size_t start = argument.find_first_not_of('-');
    if (start == 0 || start == std::string::npos) continue;
    const std::string flag = argument.substr(0, argument.find('='));
    const std::string nearest = nearest_flag(app, flag.substr(std::min(start, flag.size())));
    return "there is no flag " + flag +
           (nearest.empty() ? "; --help lists them" : "; the nearest is --" + nearest);
  }
  return "'" + CLI::detail::join(extras, "' '") +
         "' belongs to no flag; a value with spaces, or a pattern with {} or *, needs quotes";
}

/// CLI11's TOML, from a file in any encoding and with any line ends that `TextFile` reads.
class ConfigFile final : public CLI::ConfigTOML {
 public:
  /// CLI11 would take a '#' inside quotes for a comment, so comments are removed here instead.
  explicit ConfigFile(const CLI::App& app) : app_(app) { comment('\0'); }

  std::vector<CLI::ConfigItem> from_config(std::istream& input) const override {
    const std::string name = app_.get_config_ptr()->results().back();
    std::string bytes(max_bytes + 1, '\0');
    bytes.resize(input.read(bytes.data(), std::ssize(bytes)).gcount());
    rt::require(bytes.size() <= max_bytes, "--config", name, ": it is larger than 1 MiB");
    const rt::detail::TextFile file(name, "--config", std::move(bytes));

    std::stringstream clean;
    for (std::string_view rest = file.text(); !rest.empty();) {
      const std::string_view line = without_comment(rt::detail::take_line(rest));
      const std::size_t equals = std::min(line.find('='), line.size());
      clean << rt::detail::trim(line.substr(0, equals));
      if (equals < line.size()) clean << '=' << value_from(line.substr(equals + 1), rest, file);
      clean << '\n';
    }
    std::vector<CLI::ConfigItem> items = CLI::ConfigTOML::from_config(clean);
    for (const CLI::ConfigItem& item : items) check_key(item, file);
    return items;
  }

 private:
  static constexpr std::size_t max_bytes = 1U << 20U;

  static std::string_view without_comment(std::string_view line) {
    char quote = 0;
    for (std::size_t k = 0; k < line.size(); ++k) {
      if (quote == 0 && line[k] == '#') return rt::detail::trim(line.substr(0, k));
      if (line[k] == quote) {
        quote = 0;
      } else if (quote == 0 && (line[k] == '"' || line[k] == '\'')) {
        quote = line[k];
      }
    }
    return rt::detail::trim(line);
  }

  /// An array goes on through the `rest` of the lines, which CLI11 2.1 reads only on one.
  static std::string value_from(std::string_view start, std::string_view& rest,
                                const rt::detail::TextFile& file) {
    std::string array(rt::detail::trim(start));
    if (!array.starts_with('[')) return array;
    while (!array.ends_with(']')) {
      if (rest.empty()) file.refuse("an array has no closing ]");
      array += without_comment(rt::detail::take_line(rest));
    }
    if (array.ends_with(",]")) array.erase(array.size() - 2, 1);
    return array;
  }

  void check_key(const CLI::ConfigItem& item, const rt::detail::TextFile& file) const {
    if (item.fullname().find(':') != std::string::npos) {
      file.refuse("'" + item.fullname() + "' is not TOML, which has lines such as lr = 1e-4");
    }
    if (!item.parents.empty()) {
      file.refuse("'" + item.parents[0] + "' is a table, but the keys must be at the top level");
    }
    if (app_.get_option_no_throw("--" + item.name) != nullptr) return;
    const std::string nearest = nearest_flag(app_, item.name);
    file.refuse("there is no key '" + item.name + "'" +
                (nearest.empty() ? "; --help lists them" : "; the nearest is " + nearest));
  }

  const CLI::App& app_;
};

}  // namespace trainer
