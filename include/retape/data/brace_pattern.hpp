// Names of shards, as WebDataset and OpenCLIP write them.
#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"

namespace retape::detail {

inline constexpr std::string_view braces_op = "expand_braces";
inline constexpr Index max_brace_names = Index{1} << 20;

inline std::vector<std::string> split_at(std::string_view text, std::string_view separator) {
  std::vector<std::string> parts;
  for (std::size_t at = 0; (at = text.find(separator)) != std::string_view::npos;) {
    parts.emplace_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.emplace_back(text);
  return parts;
}

inline std::optional<Index> natural_number(std::string_view text) {
  Index value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool whole = error == std::errc() && end == text.data() + text.size() && value >= 0;
  return whole ? std::optional(value) : std::nullopt;
}

/// What "000..127" or "a,b" stands for. Anything else stands for itself, with its braces.
inline std::vector<std::string> brace_choices(const std::string& inside) {
  if (inside.find(',') != std::string::npos) return split_at(inside, ",");
  const std::vector<std::string> ends = split_at(inside, "..");
  if (ends.size() == 1) return {'{' + inside + '}'};
  const Index first = natural_number(ends[0]).value_or(-1);
  const Index last = natural_number(ends[1]).value_or(-1);
  require(ends.size() == 2 && first >= 0 && first <= last && last - first < max_brace_names,
          braces_op, "{", inside, "} must be a rising range of at most ", max_brace_names,
          " numbers, such as {000..127}");
  const auto padded = [](const std::string& end) { return end.size() > 1 && end[0] == '0'; };
  const std::size_t digits =
      padded(ends[0]) || padded(ends[1]) ? std::max(ends[0].size(), ends[1].size()) : 0;
  std::vector<std::string> numbers;
  for (Index k = 0; k <= last - first; ++k) {
    std::string& number = numbers.emplace_back(std::to_string(first + k));
    number.insert(0, std::max(digits, number.size()) - number.size(), '0');
  }
  return numbers;
}

inline std::vector<std::string> expand_one_pattern(std::string_view rest) {
  std::vector<std::string> names{""};
  for (std::size_t open = 0; (open = rest.find('{')) != std::string_view::npos;) {
    const std::size_t close = rest.find_first_of("{}", open + 1);
    require(close != std::string_view::npos && rest[close] == '}', braces_op, "the brace in '",
            rest, "' is not closed, or has another inside");
    const auto choices = brace_choices(std::string(rest.substr(open + 1, close - open - 1)));
    require(std::ssize(names) * std::ssize(choices) <= max_brace_names, braces_op,
            "the pattern makes more than ", max_brace_names, " names");
    std::vector<std::string> longer;
    for (const std::string& name : names) {
      for (const std::string& choice : choices)
        longer.push_back(join(name, rest.substr(0, open), choice));
    }
    names = std::move(longer);
    rest.remove_prefix(close + 1);
  }
  for (std::string& name : names) name += rest;
  return names;
}

}  // namespace retape::detail

namespace retape::data {

/// The names that a pattern such as "data/{a,b}-{000..127}.tar" stands for. "::" joins patterns.
inline std::vector<std::string> expand_braces(std::string_view pattern) {
  std::vector<std::string> names;
  for (const std::string& part : detail::split_at(pattern, "::")) {
    std::ranges::move(detail::expand_one_pattern(part), std::back_inserter(names));
    require(std::ssize(names) <= detail::max_brace_names, detail::braces_op,
            "the pattern makes more than ", detail::max_brace_names, " names");
  }
  return names;
}

}  // namespace retape::data
