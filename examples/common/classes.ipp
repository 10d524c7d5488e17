// The bodies of classes.hpp.
#pragma once

#include "classes.hpp"

namespace trainer {

RETAPE_INLINE Classes::Classes(const LabelCounts& counts, const ModelClasses& model,
                               const Options& options, const ClassRules& rules) {
  std::vector<Label> used;
  std::ranges::copy_if(counts.labels(), std::back_inserter(used), &Label::samples);
  const ClassMatch match = match_classes(used, model.names, options.exact_labels);
  if (keeps_classes(used, match, model, options)) {
    names_ = model.names;
    trained_head_ = model.trained;
    for (std::size_t k = 0; k < used.size(); ++k) ids_[used[k].text] = *match.ids[k];
    source_ = match.by_number ? "as the model numbers them" : "as the model names them";
  } else {
    if (!options.exact_labels) check_labels(counts.labels(), rules.in_table);
    take_from(counts.labels(), rules, options.exact_labels);
    rt::require(std::ssize(names_) >= rules.least, used.front().place,
                "every sample has the label ", shown(names_.front()), ", but it takes two classes");
    new_head_ = true;
    source_ =
        model.trained ? "from the data, for a new head in place of the model's" : "from the data";
  }
  summary_ = ClassSummary(names_);
  for (const Label& label : used) summary_.add(id(label.text), label);
  if (new_head_ && !summary_.splits_overlap()) {
    const Label& unseen = *std::ranges::find_if(used, &Label::val);
    fail(unseen.place, "the label ", shown(unseen.text),
         " is not in the training set, and neither is any other of the validation "
         "set; the training set has labels such as ",
         shown(std::ranges::find_if(used, &Label::train)->text));
  }
}

}  // namespace trainer
