// Which output of a head each label is. Every trainer with classes decides it here.
#pragma once

#include <algorithm>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "class_summary.hpp"
#include "label_checks.hpp"
#include "labels.hpp"
#include "model_classes.hpp"

namespace trainer {

/// What differs between the trainers' kinds of data.
struct ClassRules {
  bool in_table = false;  ///< a table's cells may be scores, or mark gaps
  bool sorted = true;     ///< otherwise new classes keep the order in which they occur
  Index least = 2;        ///< a detector needs only one
};

class Classes {
 public:
  Classes(const LabelCounts& counts, const ModelClasses& model, const Options& options,
          const ClassRules& rules = {});

  const std::vector<std::string>& names() const { return names_; }

  /// The class of a label, which must have been counted with at least one sample.
  Index id(const std::string& label) const { return ids_.at(label); }

  /// Whether the head must start at random, even if the model's has as many outputs.
  bool has_new_head() const { return new_head_; }

  bool keeps_trained_head() const { return trained_head_; }

  /// Gives a model one output for each class, and one class for each sample.
  void configure(auto& config) const {
    config.id2label = names_;
    config.num_labels = std::ssize(names_);
    set_source_key(config, "problem_type", nullptr);
    set_source_key(config, "retape_problem_type", nullptr);
  }

  std::string objective() const {
    std::string text = "the classes";
    for (const std::string& name : names_) text += " '" + name + "'";
    return text;
  }

  std::string description() const { return summary_.text(source_); }

 private:
  /// A head with this many classes comes from pretraining on ImageNet, unless the data has most.
  static constexpr Index pretraining_classes = 1000;

  /// Throws if the labels are mostly the model's but not all: that is a mistake more often than a
  /// new task, and a new head would cost what the old one has learnt.
  static bool keeps_classes(const std::vector<Label>& labels, const ClassMatch& match,
                            const ModelClasses& model, const Options& options) {
    if (options.new_head) return false;
    const bool trains = !options.train_data.empty();
    rt::require(
        trains || model.trained || !model_has_weights(options), "--model", options.model,
        " has no trained head for classes, so its score would be chance; give --train-data");
    const Index classes = std::ssize(model.names);
    const bool pretraining = classes >= pretraining_classes && 2 * std::ssize(labels) <= classes;
    if (trains && pretraining && match.by_number) return false;

    const auto stranger = std::ranges::find_if(match.ids, [](const auto& id) { return !id; });
    if (stranger == match.ids.end()) return true;
    if (!model.trained) return false;
    Index samples = 0;
    for (const Label& label : labels) samples += label.samples();
    const auto known =
        std::ranges::count_if(match.ids, [](const auto& id) { return id.has_value(); });
    // Some of ImageNet's names, such as "pizza", turn up in other data sets by chance.
    const Index known_percent = pretraining ? 80 : 50;
    const bool mostly_known =
        10 * match.samples > 9 * samples || 100 * known >= known_percent * std::ssize(labels);
    if (trains && !mostly_known) return false;
    refuse(labels[stranger - match.ids.begin()], match, model, trains);
  }

  [[noreturn]] static void refuse(const Label& label, const ClassMatch& match,
                                  const ModelClasses& model, bool trains) {
    const std::vector<std::string>& names = model.names;
    const bool repeated = std::ranges::count(names, label.text) > 1;
    std::string list = shown(names[0]);
    for (std::size_t id = 1; id < std::min<std::size_t>(names.size(), 5); ++id) {
      list += ", " + shown(names[id]);
    }
    if (names.size() > 5) list += join(" and ", names.size() - 5, " more");
    if (match.by_number) list = join("0 to ", names.size() - 1);
    const char* remedy = "";
    if (trains) {
      remedy = "; correct it, or give --new-head to train a new head for the data's classes";
    } else if (names[0] == "LABEL_0" && !match.by_number) {
      remedy = "; give the labels as numbers, or name the classes in config.json's id2label";
    }
    fail(label.place, "the label ", shown(label.text),
         repeated ? " is the name of several" : " is not one",
         " of the model's classes, which are ", list, remedy);
  }

  /// A class is named by its most frequent spelling.
  void take_from(const std::vector<Label>& labels, const ClassRules& rules, bool exact) {
    const auto key_of = [&](const Label& label) {
      return exact ? without_zero_fraction(label.text) : label_key(label.text);
    };
    std::vector<std::string> keys;
    std::map<std::string, const Label*> usual;
    for (const Label& label : labels) {
      const auto [entry, is_new] = usual.try_emplace(key_of(label), &label);
      if (is_new) keys.push_back(entry->first);
      check_same_class(*entry->second, label);
      if (label.train > entry->second->train) entry->second = &label;
    }
    for (const std::string& key : keys)
      names_.push_back(exact ? key : class_name(usual[key]->text));
    if (rules.sorted) sort_names();
    std::map<std::string, Index> by_key;
    for (const std::string& name : names_) {
      by_key.emplace(exact ? name : label_key(name), std::ssize(by_key));
    }
    for (const Label& label : labels) ids_[label.text] = by_key.at(key_of(label));
  }

  void sort_names() {
    const auto number = [](const std::string& name) { return whole_number_in(name); };
    std::ranges::sort(names_);
    if (std::ranges::all_of(names_, [&](auto& name) { return number(name).has_value(); })) {
      std::ranges::sort(names_, {}, [&](auto& name) { return std::pair(number(name), name); });
    }
  }

  std::vector<std::string> names_;
  std::unordered_map<std::string, Index> ids_;
  bool new_head_ = false;
  bool trained_head_ = false;
  std::string source_;
  ClassSummary summary_;
};

}  // namespace trainer

#ifndef RETAPE_COMPILED
#include "classes.ipp"
#endif
