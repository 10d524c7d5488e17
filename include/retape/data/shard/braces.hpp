// Parses a pattern of shard names, and measures its expansion before any name is made.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/core/shape.hpp"

namespace retape::detail {

inline constexpr std::string_view braces_op = "expand_braces";
inline constexpr Index max_brace_names = Index{1} << 20;
inline constexpr Index max_brace_bytes = Index{1} << 28;

inline void check_name_count(Index count) {
  require(count <= max_brace_names, braces_op, "the pattern makes more than ", max_brace_names,
          " names");
}

/// Splits at each separator. Every part makes at least one name, so the limit on names applies.
inline std::vector<std::string_view> split_at(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (std::size_t at = 0; (at = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, at));
    check_name_count(std::ssize(parts) + 1);
    text.remove_prefix(at + separator.size());
  }
  parts.push_back(text);
  return parts;
}

inline std::optional<Index> natural_number(std::string_view text) {
  Index value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool whole = error == std::errc() && end == text.data() + text.size() && value >= 0;
  return whole ? std::optional(value) : std::nullopt;
}

/// What "{000..127}" or "{a,b}" stands for. Anything else stands for itself, with its braces.
class BraceChoices {
 public:
  explicit BraceChoices(std::string_view braces) {
    const std::string_view inside = braces.substr(1, braces.size() - 2);
    if (inside.find(',') != std::string_view::npos) {
      listed_ = split_at(inside, ",");
    } else if (const std::size_t dots = inside.find(".."); dots != std::string_view::npos) {
      read_range(braces, inside.substr(0, dots), inside.substr(dots + 2));
    } else {
      listed_ = {braces};
    }
  }

  Index count() const { return listed_.empty() ? last_ - first_ + 1 : std::ssize(listed_); }

  Index longest() const {
    if (listed_.empty()) return std::ssize((*this)[count() - 1]);
    return std::ssize(std::ranges::max(listed_, {}, &std::string_view::size));
  }

  std::string operator[](Index k) const {
    if (!listed_.empty()) return std::string(listed_[k]);
    const std::string number = std::to_string(first_ + k);
    return std::string(std::max(digits_, number.size()) - number.size(), '0') + number;
  }

 private:
  void read_range(std::string_view braces, std::string_view first, std::string_view last) {
    first_ = natural_number(first).value_or(-1);
    last_ = natural_number(last).value_or(-1);
    require(first_ >= 0 && first_ <= last_ && last_ - first_ < max_brace_names, braces_op, braces,
            " must be a rising range of at most ", max_brace_names, " numbers, such as {000..127}");
    const auto padded = [](std::string_view end) { return end.size() > 1 && end[0] == '0'; };
    if (padded(first) || padded(last)) digits_ = std::max(first.size(), last.size());
  }

  std::vector<std::string_view> listed_;  ///< empty for a range
  Index first_ = 0, last_ = 0;
  std::size_t digits_ = 0;
};

/// One pattern, without "::". Its number of names and their length are known before any is made.
class BracePattern {
 public:
  explicit BracePattern(std::string_view rest) {
    for (std::size_t open = 0; (open = rest.find('{')) != std::string_view::npos;) {
      const std::size_t close = rest.find_first_of("{}", open + 1);
      require(close != std::string_view::npos && rest[close] == '}', braces_op, "the brace in '",
              rest, "' is not closed, or has another inside");
      tail_ += rest.substr(0, open);
      add(BraceChoices(rest.substr(open, close - open + 1)));
      rest.remove_prefix(close + 1);
    }
    tail_ += rest;
  }

  Index count() const { return count_; }

  Index longest() const {
    Index bytes = std::ssize(tail_);
    for (const auto& [before, choices] : forks_) bytes += std::ssize(before) + choices.longest();
    return bytes;
  }

  /// The last braces change fastest.
  std::string operator[](Index k) const {
    std::string name;
    Index stride = count_;
    for (const auto& [before, choices] : forks_) {
      stride /= choices.count();
      name.append(before).append(choices[k / stride % choices.count()]);
    }
    return name + tail_;
  }

 private:
  struct Fork {
    std::string before;
    BraceChoices choices;
  };

  /// A single choice becomes plain text, so the limit on names bounds the forks too.
  void add(BraceChoices choices) {
    count_ *= choices.count();
    check_name_count(count_);
    if (choices.count() == 1) {
      tail_ += choices[0];
    } else {
      forks_.push_back({std::exchange(tail_, {}), std::move(choices)});
    }
  }

  std::vector<Fork> forks_;
  std::string tail_;
  Index count_ = 1;
};

struct BraceExtent {
  Index names = 0;
  Index bytes = 0;  ///< with each name as long as the longest of its pattern
};

/// Refuses a pattern that is malformed or beyond the limits.
inline BraceExtent measure_braces(std::string_view patterns) {
  BraceExtent extent;
  for (const std::string_view part : split_at(patterns, "::")) {
    const BracePattern pattern(part);
    extent.names += pattern.count();
    extent.bytes += pattern.count() * pattern.longest();
    check_name_count(extent.names);
    require(extent.bytes <= max_brace_bytes, braces_op, "the pattern's names exceed the limit of ",
            max_brace_bytes, " bytes in all");
  }
  return extent;
}

}  // namespace retape::detail
