#pragma once

#include <system_error>

#include "retape/data/json.hpp"
#include "retape/io/pretrained/config_fields.hpp"
#include "retape/io/pretrained/peft_adapter.hpp"
#include "retape/io/pretrained/retape_only.hpp"

namespace retape::detail {

inline nlohmann::json json_of(const io::ConfigValue& value) {
  return std::visit([](const auto& held) { return nlohmann::json(held); }, value);
}

}  // namespace retape::detail

namespace retape::io {

RETAPE_INLINE ConfigFields::ConfigFields(const std::filesystem::path& folder, std::string_view op)
    : reading_(true), where_(detail::join(op, ": ", (folder / "config.json").string())) {
  // A folder with only an adapter has no config.json, but the adapter is the cause to report.
  std::error_code ignored;
  if (!std::filesystem::exists(folder / "config.json", ignored)) {
    detail::refuse_peft_adapter(folder, op);
  }
  json_ = std::make_shared<nlohmann::json>(data::read_json(folder / "config.json", op));
  const nlohmann::json* classes = find("architectures");
  if (classes != nullptr && classes->is_array() && !classes->empty() &&
      classes->front().is_string()) {
    architecture_ = classes->front().get<std::string>();
  }
  refuse_unsupported_keys();
}

RETAPE_INLINE ConfigFields ConfigFields::section(const std::string& key) const {
  const bool is_object = is_set(key) && find(key)->is_object();
  if (reading() && is_set(key) && !is_object) refuse(key, "an object");
  if (writing() && !is_object) json()[key] = nlohmann::json::object();
  ConfigFields nested = *this;
  nested.where_ += detail::join(": ", key);
  nested.json_ = is_set(key) ? std::shared_ptr<nlohmann::json>(json_, &json()[key])
                             : std::make_shared<nlohmann::json>(nlohmann::json::object());
  if (reading()) nested.refuse_unsupported_keys();
  nested.erase({"dtype", "torch_dtype"});  // a section's own dtype would outweigh the export's
  return nested;
}

RETAPE_INLINE void ConfigFields::size(const std::string& key, Index& field, Index low,
                                      Index high) const {
  if (writing()) return constant(key, field);
  if (const nlohmann::json* value = find(key)) field = whole(key, *value, low, high);
}

RETAPE_INLINE void ConfigFields::size(const std::string& key, std::optional<Index>& field,
                                      Index low, Index high) const {
  if (writing()) return field ? constant(key, *field) : constant(key, nullptr);
  if (find(key) != nullptr) field.reset();
  if (is_set(key)) size(key, field.emplace(), low, high);
}

RETAPE_INLINE void ConfigFields::sizes(const std::string& key, std::vector<Index>& field, Index low,
                                       Index high) const {
  if (writing()) {
    json()[key] = field;
  } else if (is_set(key)) {
    if (!find(key)->is_array()) refuse(key, "a list of whole numbers");
    field.clear();
    for (const nlohmann::json& item : *find(key)) field.push_back(whole(key, item, low, high));
  }
}

RETAPE_INLINE void ConfigFields::token_ids(const std::string& key,
                                           std::vector<Index>& field) const {
  if (writing() ? field.size() > 1 : is_set(key) && find(key)->is_array()) {
    return sizes(key, field, 0);
  }
  if (reading() && find(key) == nullptr) return;
  std::optional<Index> id = field.empty() ? std::nullopt : std::optional(field[0]);
  size(key, id, 0);
  field.assign(id ? 1 : 0, id.value_or(0));
}

RETAPE_INLINE void ConfigFields::sides(const std::string& key, Size2d& field) const {
  if (writing()) {
    json()[key] = field.height;
    if (field.height != field.width) json()[key] = {field.height, field.width};
  } else if (const nlohmann::json* value = find(key)) {
    const bool is_pair = value->is_array() && value->size() == 2;
    field = {whole(key, is_pair ? value->front() : *value, 1, max_size),
             whole(key, is_pair ? value->back() : *value, 1, max_size)};
  }
}

RETAPE_INLINE void ConfigFields::square(const std::string& key, Index& field) const {
  Size2d both = field;
  sides(key, both);
  if (both.height != both.width) refuse(key, "square");
  field = both.height;
}

RETAPE_INLINE void ConfigFields::number(const std::string& key, double& field, double low,
                                        double high) const {
  if (writing()) return constant(key, field);
  const nlohmann::json* value = find(key);
  if (value == nullptr) return;
  if (value->is_number()) field = value->get<double>();
  if (!value->is_number() || field < low || field > high) {
    refuse(key, detail::join("a number from ", low, " to ", high));
  }
}

RETAPE_INLINE void ConfigFields::fraction(const std::string& key,
                                          std::optional<double>& field) const {
  if (writing()) return field ? constant(key, *field) : constant(key, nullptr);
  if (find(key) != nullptr) field.reset();
  if (is_set(key)) fraction(key, field.emplace());
}

RETAPE_INLINE void ConfigFields::flag(const std::string& key, bool& field) const {
  if (writing()) return constant(key, field);
  const nlohmann::json* value = find(key);
  if (value == nullptr) return;
  if (!value->is_boolean()) refuse(key, "true or false");
  field = value->get<bool>();
}

RETAPE_INLINE void ConfigFields::text(const std::string& key, std::string& field) const {
  if (writing()) return constant(key, field);
  const nlohmann::json* value = find(key);
  if (value == nullptr) return;
  if (!value->is_string()) refuse(key, "a string");
  field = value->get<std::string>();
}

RETAPE_INLINE void ConfigFields::activation(const std::string& key, nn::Activation& field) const {
  using nn::Activation;
  choice(key, field,
         {{"gelu", Activation::gelu},
          {"gelu_python", Activation::gelu},
          {"gelu_new", Activation::gelu_tanh},
          {"gelu_fast", Activation::gelu_tanh},
          {"gelu_pytorch_tanh", Activation::gelu_tanh},
          {"quick_gelu", Activation::quick_gelu},
          {"relu", Activation::relu},
          {"silu", Activation::silu},
          {"swish", Activation::silu}});
}

RETAPE_INLINE void ConfigFields::labels(Index& count, std::vector<std::string>& names) const {
  if (writing()) {
    nlohmann::json table = nlohmann::json::object();
    for (Index id = 0; id < count; ++id) {
      const std::string name = id < std::ssize(names) ? names[id] : detail::join("LABEL_", id);
      table[std::to_string(id)] = name;
      json()["label2id"][name] = id;
    }
    json()["id2label"] = table;
    return;
  }
  if (is_set("num_labels") || is_set("id2label")) names.clear();
  if (is_set("num_labels")) size("num_labels", count, 0, max_labels);
  const Index stated = count;
  if (is_set("id2label")) read_id2label(count, names);
  // Versions of transformers differ on which of the two keys wins, so they must agree.
  if (is_set("num_labels") && stated != count) {
    refuse("num_labels", detail::join(count, ", the number of labels in id2label"));
  }
  if (names.empty() || names[0] == "LABEL_0") read_label2id(count, names);
}

RETAPE_INLINE void ConfigFields::classifier_labels(Index& count,
                                                   std::vector<std::string>& names) const {
  if (reading()) return labels(count, names);
  const nlohmann::json before = std::exchange(json()["id2label"], nullptr);
  if (architecture_.ends_with("Classification")) labels(count, names);
  // transformers writes no id2label for its default of two labels.
  const bool same_labels =
      before.is_null() ? names.empty() && count == 2 : before == json()["id2label"];
  if (!same_labels || json()["architectures"] != nlohmann::json::array({architecture_})) {
    erase({"finetuning_task", "problem_type", "sbert_ce_default_activation_function"});
  }
  if (!is_set("id2label")) erase({"id2label"});
}

RETAPE_INLINE void ConfigFields::expect(const std::string& key, const ConfigValue& value) const {
  if (reading() && is_set(key) && !holds(key, value)) {
    refuse(key, detail::json_of(value).dump() + "; nothing else is supported");
  }
}

RETAPE_INLINE void ConfigFields::constant(const std::string& key, const ConfigValue& value) const {
  if (reading()) return expect(key, value);
  json()[key] = detail::json_of(value);
}

RETAPE_INLINE void ConfigFields::refuse(const std::string& key, std::string_view expected) const {
  const nlohmann::json* value = find(key);
  detail::fail(where_, key, " is ",
               value != nullptr ? value->dump(-1, ' ', true).substr(0, 80) : "absent",
               ", but it must be ", expected);
}

RETAPE_INLINE void ConfigFields::limit_weights(double weights) const {
  require(writing() || weights <= max_weights, where_, "its sizes make ", weights,
          " weights, but the limit is ", max_weights);
}

RETAPE_INLINE bool ConfigFields::is_set(const std::string& key) const {
  return find(key) != nullptr && !find(key)->is_null();
}

RETAPE_INLINE bool ConfigFields::holds(const std::string& key, const ConfigValue& value) const {
  return find(key) != nullptr && *find(key) == detail::json_of(value);
}

RETAPE_INLINE void ConfigFields::erase(std::initializer_list<const char*> keys) const {
  if (reading()) return;
  for (const char* key : keys) json().erase(key);
}

RETAPE_INLINE void ConfigFields::refuse_in_transformers(std::string_view reason) const {
  if (writing()) detail::mark_retape_only(json(), reason);
}

RETAPE_INLINE std::string ConfigFields::json_text() const { return json().dump(); }

RETAPE_INLINE const nlohmann::json* ConfigFields::find(const std::string& key) const {
  const auto found = json().find(key);
  return found != json().end() ? &*found : nullptr;
}

RETAPE_INLINE void ConfigFields::refuse_unsupported_keys() const {
  for (const char* key : {"configuration_files", "fusion_config", "per_layer_config",
                          "pruned_heads", "quantization_config"}) {
    // Older versions of transformers write "pruned_heads": {} into every file.
    if (is_set(key) && !find(key)->empty()) refuse(key, "absent; retape does not support it");
  }
}

RETAPE_INLINE Index ConfigFields::whole(const std::string& key, const nlohmann::json& value,
                                        Index low, Index high) const {
  if (!value.is_number_integer() || value.get<double>() < static_cast<double>(low) ||
      value.get<double>() > static_cast<double>(high)) {
    refuse(key, detail::join("a whole number from ", low, " to ", high));
  }
  return value.get<Index>();
}

/// Returns the position of the key's name. `present` is that of the field's value, which is beyond
/// the end if the value has no name.
RETAPE_INLINE std::size_t ConfigFields::choose(const std::string& key,
                                               const std::vector<std::string_view>& names,
                                               std::size_t present) const {
  if (writing()) {
    require(present < names.size(), where_, "the config's ", key, " has a value without a name");
    constant(key, std::string(names[present]));
  }
  if (writing() || find(key) == nullptr) return present;
  std::string known = "one of";
  for (std::size_t k = 0; k < names.size(); ++k) {
    if (holds(key, std::string(names[k]))) return k;
    known += detail::join(" \"", names[k], '"');
  }
  refuse(key, known);
}

RETAPE_INLINE void ConfigFields::read_id2label(Index& count,
                                               std::vector<std::string>& names) const {
  const nlohmann::json& table = *find("id2label");
  count = std::ssize(table);
  if (!table.is_object() || count > max_labels) {
    refuse("id2label", detail::join("an object of at most ", max_labels, " labels"));
  }
  for (Index id = 0; id < count; ++id) {
    const auto label = table.find(std::to_string(id));
    require(label != table.end() && label->is_primitive() && !label->is_null(), where_,
            "id2label has ", count, " entries, but no label for \"", id, '"');
    names.push_back(label->is_string() ? label->get<std::string>() : label->dump());
  }
}

/// Some files name their labels only in label2id. That table is ignored unless it gives each id to
/// exactly one label.
RETAPE_INLINE void ConfigFields::read_label2id(Index count, std::vector<std::string>& names) const {
  const nlohmann::json* table = find("label2id");
  if (table == nullptr || !table->is_object() || std::ssize(*table) != count) return;
  std::vector<std::string> by_id(count);
  for (const auto& [name, id] : table->items()) {
    if (id.is_number_unsigned() && id.get<std::size_t>() < by_id.size()) {
      by_id[id.get<std::size_t>()] = name;
    }
  }
  if (std::ranges::count(by_id, "") == 0) names = by_id;
}

RETAPE_INLINE std::string ExportedConfig::text(const std::string& dtype) const {
  constexpr std::string_view op = "save_pretrained";
  require(defined(), op, "the model has no config");
  ConfigFields fields;
  fields.where_ = op;
  fields.architecture_ = architecture_;
  fields.json_ = std::make_shared<nlohmann::json>(
      data::parse_json(source_json_.empty() ? "{}" : source_json_, op, "the config's source_json"));
  nlohmann::json& json = fields.json();
  require(json.is_object(), op, "the config's source_json is no JSON object");
  // These keys describe the source's file, its run, its code or its labels.
  fields.erase({"_name_or_path", "_commit_hash", "_num_labels", "auto_map",
                "gradient_checkpointing", "label2id", "num_labels", "transformers_version",
                "transformers_weights"});
  detail::unmark_retape_only(json);
  write_(fields);
  json["architectures"] = nlohmann::json::array({architecture_});
  json["dtype"] = dtype;
  json["torch_dtype"] = dtype;  // the key's name before transformers 4.56
  // A label may come from a file name that is not UTF-8.
  return json.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
}

}  // namespace retape::io
