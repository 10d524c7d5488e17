// The classes that a model already has, and which of them a label means.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "labels.hpp"
#include "model_folder.hpp"

namespace trainer {

struct ModelClasses {
  /// One for each output, such as "LABEL_0" where the config has none. Empty for a model that says
  /// nothing of classes.
  std::vector<std::string> names{};
  bool trained = false;  ///< whether the weights have a head for them
};

/// If --adapter has one of these `layers`, its classes replace the model's. PEFT's own folders do
/// not name them, and they are then the model's if it has as many.
inline ModelClasses with_adapter(ModelClasses model, const std::vector<std::string>& layers,
                                 const Options& options) {
  const std::optional<rt::io::Safetensors> adapter = adapter_weights(options);
  if (!adapter) return model;
  for (const std::string& layer : layers) {
    const auto head = adapter->tensors().find(join("base_model.model.", layer, ".weight"));
    if (head == adapter->tensors().end() || head->second.shape.empty()) continue;
    const Index count = head->second.shape[0];
    if (const auto notes = adapter->metadata().find("classes");
        notes != adapter->metadata().end()) {
      const nlohmann::json names = nlohmann::json::parse(notes->second, nullptr, false);
      const auto is_text = [](const nlohmann::json& name) { return name.is_string(); };
      rt::require(names.is_array() && std::all_of(names.begin(), names.end(), is_text), "--adapter",
                  "the classes in its header are not a list of names");
      model.names = names.get<std::vector<std::string>>();
    }
    rt::require(count <= rt::io::ConfigFields::max_labels, "--adapter", "its head has ", count,
                " outputs");
    if (std::ssize(model.names) != count) model.names.clear();
    while (std::ssize(model.names) < count)
      model.names.push_back(join("LABEL_", model.names.size()));
    model.trained = true;
  }
  return model;
}

/// The last layer of a classifier has one of these names.
inline const std::vector<std::string> head_layers{"classifier", "classifier.out_proj"};

/// Whether the model's class in transformers has `task` in its name.
bool is_model_for(const char* task, const auto& config) {
  return source_keys(config)["architectures"].dump().find(task) != std::string::npos;
}

/// The outputs of the model's head if that `suits` the task, and of an adapter's in any case.
ModelClasses head_outputs(const auto& config, bool suits, const Options& options) {
  if (!suits) return with_adapter({}, head_layers, options);
  ModelClasses model{config.id2label, model_has_tensor(options, "classifier.weight") ||
                                          model_has_tensor(options, "classifier.out_proj.weight")};
  while (model.trained && std::ssize(model.names) < config.num_labels) {
    model.names.push_back(join("LABEL_", model.names.size()));
  }
  return with_adapter(model, head_layers, options);
}

bool has_head_for_samples(const auto& config) {
  return !is_model_for("ForTokenClassification", config) &&
         !is_model_for("ForMultipleChoice", config);
}

/// The classes of a BERT or a ViT. A head for tokens, for choices or with one output classifies no
/// sample.
ModelClasses classifier_classes(const auto& config, const Options& options) {
  const bool suits = config.num_labels >= 2 && has_head_for_samples(config);
  const nlohmann::json problem = problem_type_of(config);
  rt::require(!suits || !options.train_data.empty() ||
                  (problem != "multi_label_classification" && problem != "regression"),
              options.model, "its problem_type is ", problem,
              ", so its outputs are not scores for one class in each sample");
  return head_outputs(config, suits, options);
}

/// For each label, the model's class that it means, if there is one.
struct ClassMatch {
  std::vector<std::optional<Index>> ids{};
  Index samples = 0;  ///< whose label has a class
  bool by_number = false;

  void add(const Label& label, std::optional<Index> id) {
    ids.push_back(id);
    if (id) samples += label.samples();
  }
};

/// A name that is spelt as the label wins over one with the same key, so that a model can have both
/// 'a' and 'A'.
inline ClassMatch match_names(const std::vector<Label>& labels,
                              const std::vector<std::string>& names, bool exact) {
  std::map<std::string, std::vector<Index>> by_text;
  std::map<std::string, std::vector<Index>> by_name;
  std::map<std::string, std::vector<Index>> by_key;
  for (Index id = 0; id < std::ssize(names); ++id) {
    by_text[without_zero_fraction(names[id])].push_back(id);
    if (exact || names[id].size() > max_label_bytes) continue;
    by_name[class_name(names[id])].push_back(id);
    by_key[label_key(names[id])].push_back(id);
  }
  ClassMatch match;
  for (const Label& label : labels) {
    std::vector<Index> ids = by_text[without_zero_fraction(label.text)];
    if (ids.empty()) ids = by_name[class_name(label.text)];
    if (ids.empty()) ids = by_key[label_key(label.text)];
    // Of several classes with one name, the label means none for certain.
    match.add(label, ids.size() == 1 ? std::optional(ids[0]) : std::nullopt);
  }
  return match;
}

/// Labels are all names or all numbers, whichever fits more samples. Where the model's names are
/// numbers themselves, such as "1" to "5", a number is a name.
inline ClassMatch match_classes(const std::vector<Label>& labels,
                                const std::vector<std::string>& names, bool exact) {
  ClassMatch by_name = match_names(labels, names, exact);
  const auto is_number = [](const std::string& name) {
    return name.size() <= max_label_bytes && whole_number_in(label_key(name));
  };
  if (std::ranges::any_of(names, is_number)) return by_name;
  ClassMatch by_number{.by_number = true};
  for (const Label& label : labels) {
    const Index number = whole_number_in(label_key(label.text)).value_or(-1);
    by_number.add(label,
                  number >= 0 && number < std::ssize(names) ? std::optional(number) : std::nullopt);
  }
  return by_number.samples > by_name.samples ? std::move(by_number) : std::move(by_name);
}

}  // namespace trainer
