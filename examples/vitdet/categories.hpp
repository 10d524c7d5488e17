// Which class of a detector each category of the annotations is.
#pragma once

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "../common/classes.hpp"
#include "box_set.hpp"

namespace trainer {

/// Turns categories into labels for the trainers' common rule. A label is the category's name. In
/// COCO a category is its id, so where two have one name, the labels are like "box (id 2)".
class Categories {
 public:
  /// Chooses the classes, and gives both sets their numbers.
  static Classes choose(std::array<BoxSet, 2>& sets, const ModelClasses& model,
                        const Options& options) {
    Categories categories(options.new_head ? std::vector<std::string>() : model.names);
    for (const BoxSet& set : sets) categories.find_used(set);
    for (const BoxSet& set : sets) categories.find_namesakes(set, options.exact_labels);
    const std::array labels{categories.labels_of(sets[0], Split::train),
                            categories.labels_of(sets[1], Split::val)};
    LabelCounts counts;
    for (const Split split : {Split::train, Split::val}) {
      for (const Label& label : labels[split == Split::train ? 0 : 1]) {
        counts.add(split, label.text, [&] { return label.place; }, label.samples());
      }
    }
    Classes classes(counts, model, options, {.sorted = false, .least = 1});
    for (std::size_t k = 0; k < sets.size(); ++k) renumber(sets[k], labels[k], classes, options);
    return classes;
  }

 private:
  explicit Categories(const std::vector<std::string>& known) {
    for (const std::string& name : known) {
      known_names_.insert(name);
      known_keys_.insert(label_key(name));
    }
  }

  static std::string with_id(const BoxSet& set, std::size_t category) {
    const auto label = [&](const auto& id) {
      return join(set.classes[category], " (id ", id, ')');
    };
    return std::visit(label, set.class_ids[category]);
  }

  /// Only a file that repeats a name tells its categories apart by id; another may number them
  /// anew.
  void find_used(const BoxSet& set) {
    if (!is_coco(set.path)) return;
    std::set<Index> categories;
    for (const rt::data::AnnotatedImage& image : set.images) {
      for (const rt::LabeledBox& object : image.objects) categories.insert(object.label);
    }
    std::map<std::string, Index> declared;
    for (const std::string& name : set.classes) ++declared[label_key(name)];
    for (const Index category : categories) {
      if (declared[label_key(set.classes[category])] > 1)
        used_.insert(label_key(with_id(set, category)));
    }
  }

  /// A category without objects in either set is nobody's namesake. Roboflow's files have one, for
  /// the whole project, which is often named like a class.
  void find_namesakes(const BoxSet& set, bool exact) {
    if (!is_coco(set.path)) return;
    const auto key = [&](const std::string& name) {
      return exact ? without_zero_fraction(name) : label_key(name);
    };
    std::map<std::string, Index> uses;
    for (std::size_t k = 0; k < set.classes.size(); ++k) {
      if (used_.contains(label_key(with_id(set, k)))) ++uses[key(set.classes[k])];
    }
    for (std::size_t k = 0; k < set.classes.size(); ++k) {
      if (uses[key(set.classes[k])] > 1) namesakes_.insert(label_key(with_id(set, k)));
    }
  }

  /// Returns one for each category, with its number of objects.
  std::vector<Label> labels_of(const BoxSet& set, Split split) const {
    std::vector<Label> labels;
    for (const std::string& name : set.classes) labels.push_back({name, set.path});
    std::map<std::string, Index> objects_by_name;
    for (const rt::data::AnnotatedImage& image : set.images) {
      for (const rt::LabeledBox& object : image.objects) {
        Label& label = labels[object.label];
        if (label.samples() == 0) label.place += ": " + image.file.filename().string();
        ++(split == Split::train ? label.train : label.val);
        ++objects_by_name[label.text];
      }
    }
    if (!is_coco(set.path)) return labels;
    for (std::size_t k = 0; k < labels.size(); ++k) {
      Label& label = labels[k];
      const std::string key = label_key(with_id(set, k));
      // A model's class of the bare name can mean only the one category that has objects.
      const bool bare_is_clear =
          known_names_.contains(label.text) && objects_by_name[label.text] == label.samples();
      if (known_keys_.contains(key) || (namesakes_.contains(key) && !bare_is_clear)) {
        label.text = with_id(set, k);
      }
    }
    return labels;
  }

  static void renumber(BoxSet& set, const std::vector<Label>& labels, const Classes& classes,
                       const Options& options) {
    const std::vector<std::string>& names = classes.names();
    const ClassMatch unused = match_names(labels, names, options.exact_labels);
    std::vector<rt::data::AnnotationId> ids(names.begin(), names.end());
    std::vector<Index> numbers(labels.size());
    // Categories with objects come last, so that their ids win.
    for (const bool used : {false, true}) {
      for (std::size_t k = 0; k < labels.size(); ++k) {
        if ((labels[k].samples() > 0) != used) continue;
        // A category that the model lacks gets a number of its own, for its boxes without area.
        numbers[k] = used ? classes.id(labels[k].text) : unused.ids[k].value_or(names.size() + k);
        if (is_coco(set.path) && numbers[k] < std::ssize(ids)) ids[numbers[k]] = set.class_ids[k];
      }
    }
    for (rt::data::AnnotatedImage& image : set.images) {
      for (rt::LabeledBox& object : image.objects) object.label = numbers[object.label];
      for (rt::LabeledBox& object : image.empty_objects) object.label = numbers[object.label];
    }
    set.classes = names;
    set.class_ids = ids;
  }

  std::set<std::string> known_names_;  ///< of the model's classes
  std::set<std::string> known_keys_;
  // The keys of labels with an id, from both sets.
  std::set<std::string> used_;
  std::set<std::string> namesakes_;
};

}  // namespace trainer
