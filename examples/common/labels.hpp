// Labels as the data spells them, and when two spellings are one label.
#pragma once

#include <algorithm>
#include <charconv>
#include <cmath>
#include <concepts>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "data.hpp"
#include "unicode.hpp"

namespace trainer {

/// A longer label is a text from the wrong column.
inline constexpr std::size_t max_label_bytes = 1024;

/// pandas writes 1 as "1.0" once a column has had a gap.
inline std::string without_zero_fraction(std::string_view label) {
  const std::size_t point = label.find_first_not_of("-0123456789");
  const bool whole = point > 0 && point < label.size() - 1 && label[point] == '.' &&
                     label.find_first_not_of('0', point + 1) == std::string::npos;
  return std::string(whole ? label.substr(0, point) : label);
}

inline std::optional<Index> whole_number_in(std::string_view label) {
  if (label.starts_with('+')) label.remove_prefix(1);
  Index value = 0;
  const auto [rest, error] = std::from_chars(label.data(), label.data() + label.size(), value);
  const bool whole = error == std::errc() && rest == label.data() + label.size();
  return whole ? std::optional(value) : std::nullopt;
}

/// Writes a whole number as its digits alone, and leaves any other label as it is.
inline std::string with_plain_number(const std::string& text) {
  const std::string label = without_zero_fraction(text);
  // numpy's savetxt writes 1 as "1.000000000000000000e+00", and Excel as "1.00E+00".
  const std::optional<double> number = number_in(label);
  const bool whole = label.find('+', 1) != std::string::npos && number &&
                     *number == std::floor(*number) && std::abs(*number) < 1e9;
  return whole ? std::to_string(static_cast<Index>(*number)) : label;
}

/// The name that a label gives its class.
inline std::string class_name(const std::string& label) {
  return with_plain_number(composed(label));
}

/// Two labels are one if their keys are equal. "A" and "a" have the key "a", and "01", "+1" and
/// "1.0" have the key "1".
inline std::string label_key(const std::string& label) {
  const std::string key = with_plain_number(folded(label));
  const std::optional<Index> number = whole_number_in(key);
  return number ? std::to_string(*number) : key;
}

/// A label in quotes, on one line.
inline std::string shown(std::string label) {
  std::ranges::replace_if(label, [](unsigned char byte) { return byte < ' '; }, ' ');
  return '\'' + label + '\'';
}

/// One spelling of a label.
struct Label {
  std::string text;
  std::string place;  ///< where it first occurs, such as "train.csv: line 7"
  Index train = 0;
  Index val = 0;

  Index samples() const { return train + val; }
};

/// Counts the spellings of a training set and then of a validation set.
class LabelCounts {
 public:
  /// `place()` is called for a new spelling only. A count of 0 declares a class without samples.
  void add(Split split, const std::string& text, const std::invocable auto& place,
           Index count = 1) {
    const auto [found, is_new] = positions_.try_emplace(text, labels_.size());
    if (is_new) {
      labels_.push_back({text, place()});
      rt::require(text.size() <= max_label_bytes, labels_.back().place, "the label has ",
                  text.size(), " bytes, but the limit is ", max_label_bytes);
    }
    Label& label = labels_[found->second];
    (split == Split::train ? label.train : label.val) += count;
  }

  /// In the order in which they first occur.
  const std::vector<Label>& labels() const { return labels_; }

 private:
  std::vector<Label> labels_;
  std::unordered_map<std::string, std::size_t> positions_;
};

}  // namespace trainer
