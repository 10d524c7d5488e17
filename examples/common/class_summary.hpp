// The lines of a run's summary that list the classes with their counts.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "labels.hpp"

namespace trainer {

class ClassSummary {
 public:
  ClassSummary() = default;
  explicit ClassSummary(const std::vector<std::string>& names) {
    for (const std::string& name : names) classes_.push_back({name});
  }

  void add(Index id, const Label& label) {
    Counts& counts = classes_[id];
    if (counts.samples() == 0) {
      counts.first_spelling = label.text;
    } else if (respelt_++ == 0) {
      example_ = shown(counts.first_spelling) + " and " + shown(label.text);
    }
    counts.train += label.train;
    counts.val += label.val;
    has_train_ |= label.train > 0;
    has_val_ |= label.val > 0;
  }

  /// False if there are two sets, and no class is in both.
  bool splits_overlap() const {
    return !has_train_ || !has_val_ || std::ranges::any_of(classes_, [](const Counts& counts) {
      return counts.train > 0 && counts.val > 0;
    });
  }

  /// `source` says where the classes come from.
  std::string text(const std::string& source) const {
    std::vector<Counts> used;
    std::ranges::copy_if(classes_, std::back_inserter(used), &Counts::samples);
    std::string text = join("classes     ", classes_.size(), ", ", source);
    if (used.empty()) return text + '\n';
    if (used.size() < classes_.size()) text += join("; with samples: ", used.size());
    if (has_train_ && has_val_) text += "; counts are training/validation";
    text += '\n' + listing(used);
    if (respelt_ > 0) {
      text += join(indent, "other spellings of a class: ", respelt_, ", such as ", example_, '\n');
    }
    std::erase_if(used, [&](const Counts& counts) { return counts.train > 0 || !has_train_; });
    if (used.empty()) return text;
    return text + join(indent, "in the validation set only: ", used.size(), ", such as ",
                       shown(used[0].name), '\n');
  }

 private:
  struct Counts {
    std::string name;
    std::string first_spelling{};
    Index train = 0;
    Index val = 0;

    Index samples() const { return train + val; }
  };

  static constexpr const char* indent = "            ";
  static constexpr std::size_t most_listed = 100;
  static constexpr std::size_t line_width = 100;

  /// Of very many classes it shows the largest and the smallest, where mistakes are.
  std::string listing(std::vector<Counts> used) const {
    std::vector<std::string> items;
    const std::size_t left_out = used.size() > most_listed ? used.size() - 20 : 0;
    if (left_out > 0) {
      std::ranges::sort(used, {}, [](const Counts& c) { return std::pair(-c.samples(), c.name); });
      used.erase(used.begin() + 10, used.end() - 10);
    }
    for (const Counts& counts : used) {
      items.push_back(has_train_ && has_val_
                          ? join(shown(counts.name), ' ', counts.train, '/', counts.val)
                          : join(shown(counts.name), ' ', counts.samples()));
    }
    if (left_out > 0) items.insert(items.begin() + 10, join(left_out, " others"));
    std::string text;
    std::string line = indent + items[0];
    for (std::size_t k = 1; k < items.size(); ++k) {
      if (line.size() + items[k].size() + 3 > line_width) {
        text += line + ",\n";
        line = indent + items[k];
      } else {
        line += ", " + items[k];
      }
    }
    return text + line + '\n';
  }

  std::vector<Counts> classes_;
  Index respelt_ = 0;
  std::string example_;
  bool has_train_ = false;
  bool has_val_ = false;
};

}  // namespace trainer
