// Refuses labels that are unlikely to be meant as the classes of a new head.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "labels.hpp"

namespace trainer {

inline constexpr std::string_view exact_labels_hint =
    "; --exact-labels takes every label as it is written";

inline bool is_one_of(std::string_view text, std::initializer_list<std::string_view> list) {
  return std::ranges::find(list, text) != list.end();
}

/// What pandas and spreadsheets write for a value that is not there.
inline bool is_never_a_class(const std::string& label) {
  return label_key(label).empty() ||
         is_one_of(label, {"NaN", "<NA>", "#N/A", "#NA", "#VALUE!", "#REF!", "#DIV/0!", "#NAME?",
                           "#NUM!", "#NULL!"});
}

/// Among words these can be classes: "nan" is a language, "NA" a country. -100 is the target that
/// PyTorch's cross-entropy ignores.
inline bool is_missing_among_numbers(const std::string& label, bool in_table) {
  return is_one_of(label_key(label), {"nan", "-nan", "na", "n/a", "null", "none", "\\n", "-100"}) ||
         (in_table && is_one_of(label, {"-", "?"}));
}

/// A fraction in a table is a score, but a folder named "0.5" was made to be a class.
inline void check_labels(const std::vector<Label>& labels, bool in_table) {
  Index numbers = 0;
  Index words = 0;
  for (const Label& label : labels) {
    if (is_never_a_class(label.text) || is_missing_among_numbers(label.text, in_table)) continue;
    ++(number_in(label_key(label.text)) ? numbers : words);
  }
  for (const Label& label : labels) {
    const std::string key = label_key(label.text);
    const bool missing =
        is_never_a_class(label.text) ||
        (numbers > 0 && words == 0 && is_missing_among_numbers(label.text, in_table));
    const bool fraction = number_in(key) && !whole_number_in(key);
    rt::require(is_utf8(label.text), label.place, "the label is not UTF-8; rename it");
    rt::require(!missing, label.place, "the label ", shown(label.text),
                " marks a missing value; remove such samples", exact_labels_hint);
    rt::require(!in_table || !fraction || numbers <= words, label.place, "the label ",
                shown(label.text),
                " is not a whole number, so these are scores and not classes (see "
                "--task regress or, for pairs, --task siamese)",
                exact_labels_hint);
  }
}

/// 'Y' and 'y' are one answer, but in a set of handwritten letters they are two classes.
inline void check_same_class(const Label& first, const Label& second) {
  const bool letters = are_letters_of_other_case(class_name(first.text), class_name(second.text));
  rt::require(!letters, second.place, "the letters ", shown(first.text), " and ",
              shown(second.text), " may be one class or two; if one, spell them alike",
              exact_labels_hint);
}

}  // namespace trainer
