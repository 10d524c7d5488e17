// Says why a flag was not understood, on the command line or in a --config file.
#pragma once

#include <CLI/CLI.hpp>

#include <algorithm>
#include <limits>
#include <numeric>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace retape::detail::command_line {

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

/// Returns the flag that is nearest to `name`, without dashes, or an empty string. A flag that
/// `name` contains is near, and so is one that contains it: other trainers say num_train_epochs for
/// epochs, or batch for batch-size.
inline std::string nearest_flag(const CLI::App& app, std::string name) {
  name = CLI::detail::to_lower(name.substr(0, 100));
  std::ranges::replace(name, '_', '-');
  // These are transformers' names. Only the trainers have the last of ours.
  for (const auto& [theirs, ours] : {std::pair{"learning-rate", "lr"},
                                     {"save-steps", "save-every"},
                                     {"save-total-limit", "keep-saves"},
                                     {"max-grad-norm", "clip-grad-norm"},
                                     {"gradient-accumulation-steps", "accum-steps"},
                                     {"gradient-checkpointing", "grad-checkpointing"}}) {
    const bool is_a_flag = app.get_option_no_throw(std::string("--") + ours) != nullptr;
    if (is_a_flag && edit_distance(name, theirs) <= 2) return ours;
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

/// Returns the message for the arguments that `app` could not place.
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

}  // namespace retape::detail::command_line
