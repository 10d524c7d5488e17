// The fields of a config.json, checked one by one.
#pragma once

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "retape/data/json.hpp"
#include "retape/io/pretrained/peft_adapter.hpp"
#include "retape/models/bert/config.hpp"
#include "retape/models/vit/config.hpp"

namespace retape::detail {

/// Exports write the first name of a value.
template <class Value, std::size_t count>
using ValueNames = std::array<std::pair<std::string_view, Value>, count>;

inline constexpr ValueNames<nn::Activation, 9> activation_names{{
    {"gelu", nn::Activation::gelu},
    {"gelu_python", nn::Activation::gelu},
    {"gelu_new", nn::Activation::gelu_tanh},
    {"gelu_fast", nn::Activation::gelu_tanh},
    {"gelu_pytorch_tanh", nn::Activation::gelu_tanh},
    {"quick_gelu", nn::Activation::quick_gelu},
    {"relu", nn::Activation::relu},
    {"silu", nn::Activation::silu},
    {"swish", nn::Activation::silu},
}};

inline constexpr ValueNames<models::Pooling, 3> pooling_names{{
    {"cls", models::Pooling::cls},
    {"mean", models::Pooling::mean},
    {"pooler", models::Pooling::pooler},
}};

template <class Value, std::size_t count>
std::string name_in(const ValueNames<Value, count>& names, Value value) {
  return std::string(std::ranges::find(names, value, [](auto& row) { return row.second; })->first);
}

/// A key that is absent leaves its field as it was, at the default.
class ConfigFields {
 public:
  using Json = nlohmann::json;
  static constexpr Index max_size = Index{1} << 24;
  static constexpr Index max_layers = 1024;
  static constexpr Index max_labels = Index{1} << 20;
  static constexpr double max_weights = 1e10;

  ConfigFields(const std::filesystem::path& folder, std::string_view op)
      : where_(join(op, ": ", (folder / "config.json").string())), json_(read_config(folder, op)) {}

  /// The fields of a nested object, which may be absent.
  ConfigFields section(const char* key) const {
    if (is_set(key) && !find(key)->is_object()) refuse(key, "an object");
    ConfigFields nested = *this;
    nested.where_ += join(": ", key);
    nested.json_ = is_set(key) ? *find(key) : Json::object();
    return nested;
  }

  /// The start of an error message.
  const std::string& where() const { return where_; }
  const Json& json() const { return json_; }

  const Json* find(const char* key) const {
    const auto found = json_.find(key);
    return found != json_.end() ? &*found : nullptr;
  }

  bool is_null(const char* key) const { return find(key) != nullptr && find(key)->is_null(); }
  bool is_set(const char* key) const { return find(key) != nullptr && !is_null(key); }

  [[noreturn]] void refuse(const char* key, std::string_view expected) const {
    fail(where_, key, " is ", find(key)->dump(-1, ' ', true).substr(0, 80), ", but it must be ",
         expected);
  }

  /// For what retape implements in one way only.
  void expect(const char* key, const Json& value) const {
    if (is_set(key) && *find(key) != value) {
      refuse(key, value.dump() + "; nothing else is supported");
    }
  }

  void size(const char* key, Index& field, Index low = 1, Index high = max_size) const {
    if (const Json* value = find(key)) field = whole(key, *value, low, high);
  }

  /// One number, or [height, width].
  void sides(const char* key, Size2d& field) const {
    const Json* value = find(key);
    if (value == nullptr) return;
    const bool is_pair = value->is_array() && value->size() == 2;
    field = {whole(key, is_pair ? value->front() : *value, 1, max_size),
             whole(key, is_pair ? value->back() : *value, 1, max_size)};
  }

  void square(const char* key, Index& field) const {
    Size2d size = field;
    sides(key, size);
    if (size.height != size.width) refuse(key, "square");
    field = size.height;
  }

  void layers(const char* key, std::vector<Index>& field) const {
    if (!is_set(key)) return;
    if (!find(key)->is_array()) refuse(key, "a list of layers");
    for (const Json& layer : *find(key)) field.push_back(whole(key, layer, 0, max_layers));
  }

  void number(const char* key, double& field, double low, double high) const {
    const Json* value = find(key);
    if (value == nullptr) return;
    field = value->is_number() ? value->get<double>() : low - 1;
    if (field < low || field > high) refuse(key, join("a number from ", low, " to ", high));
  }

  void fraction(const char* key, double& field) const { number(key, field, 0, 1); }

  void flag(const char* key, bool& field) const {
    const Json* value = find(key);
    if (value == nullptr) return;
    if (!value->is_boolean()) refuse(key, "true or false");
    field = value->get<bool>();
  }

  template <class Value, std::size_t count>
  void choice(const char* key, Value& field, const ValueNames<Value, count>& names) const {
    if (find(key) == nullptr) return;
    std::string known = "one of";
    for (const auto& [name, value] : names) {
      if (*find(key) == std::string(name)) return static_cast<void>(field = value);
      known += join(" \"", name, '"');
    }
    refuse(key, known);
  }

  /// As in transformers, there are two labels unless num_labels or id2label says otherwise. Its
  /// versions differ on which of those wins, so they must agree.
  void labels(Index& count, std::vector<std::string>& names) const {
    count = 2;
    if (is_set("num_labels")) size("num_labels", count, 0, max_labels);
    const Index stated = count;
    if (is_set("id2label")) read_id2label(count, names);
    if (is_set("num_labels") && stated != count) {
      refuse("num_labels", join(count, ", the number of labels in id2label"));
    }
    if (names.empty() || names[0] == "LABEL_0") read_label2id(count, names);
  }

  /// The vectors of `hidden_size` numbers in an image's position table and patch projection.
  double patch_rows(Size2d image, Index patch, Index channels) const {
    const Index patches = (image.height / patch) * (image.width / patch);
    require(patches > 0, where_, "image_size ", image, " is smaller than patch_size ",
            Size2d(patch));
    return static_cast<double>(patches) +
           static_cast<double>(channels) * static_cast<double>(patch * patch);
  }

  /// About how many weights a stack of blocks has, with `other_rows` vectors beside them.
  double tower_weights(const auto& config, Index mlp_width, auto other_rows) const {
    require(config.hidden_size % config.num_attention_heads == 0, where_, "hidden_size ",
            config.hidden_size, " must be a multiple of num_attention_heads ",
            config.num_attention_heads);
    const Index rows = config.num_hidden_layers * (4 * config.hidden_size + 2 * mlp_width);
    return (static_cast<double>(rows) + static_cast<double>(other_rows)) *
           static_cast<double>(config.hidden_size);
  }

  /// Refuses sizes that only a damaged file has, before anything is allocated.
  void limit_weights(double weights) const {
    require(weights <= max_weights, where_, "its sizes make ", weights,
            " weights, but the limit is ", max_weights);
  }

 private:
  static Json read_config(const std::filesystem::path& folder, std::string_view op) {
    // A folder with an adapter alone has no config.json, which is not the cause to report.
    std::error_code ignored;
    if (!std::filesystem::exists(folder / "config.json", ignored)) refuse_peft_adapter(folder, op);
    return read_json(folder / "config.json", op);
  }

  void read_id2label(Index& count, std::vector<std::string>& names) const {
    const Json& table = *find("id2label");
    count = std::ssize(table);
    if (!table.is_object() || count > max_labels) {
      refuse("id2label", join("an object of at most ", max_labels, " labels"));
    }
    for (Index id = 0; id < count; ++id) {
      const auto label = table.find(std::to_string(id));
      require(label != table.end() && label->is_primitive() && !label->is_null(), where_,
              "id2label has ", count, " entries, but no label for \"", id, '"');
      names.push_back(label->is_string() ? label->get<std::string>() : label->dump());
    }
  }

  /// Some files name their labels only there. One that does not number each once is passed over.
  void read_label2id(Index count, std::vector<std::string>& names) const {
    const Json* table = find("label2id");
    if (table == nullptr || !table->is_object() || std::ssize(*table) != count) return;
    std::vector<std::string> by_id(count);
    for (const auto& [name, id] : table->items()) {
      if (id.is_number_unsigned() && id.get<std::size_t>() < by_id.size()) {
        by_id[id.get<std::size_t>()] = name;
      }
    }
    if (std::ranges::count(by_id, "") == 0) names = by_id;
  }

  Index whole(const char* key, const Json& value, Index low, Index high) const {
    const double number = value.is_number_integer() ? value.get<double>() : -1;
    if (number < static_cast<double>(low) || number > static_cast<double>(high)) {
      refuse(key, join("a whole number from ", low, " to ", high));
    }
    return static_cast<Index>(number);
  }

  std::string where_;
  Json json_;
};

/// What most stacks of blocks call alike. `fields` is a ConfigFields, or a FieldWriter.
void tower_fields(const auto& fields, auto& config) {
  fields.size("hidden_size", config.hidden_size);
  fields.size("num_hidden_layers", config.num_hidden_layers, 0, ConfigFields::max_layers);
  fields.size("num_attention_heads", config.num_attention_heads);
  fields.size("intermediate_size", config.intermediate_size);
  fields.choice("hidden_act", config.hidden_act, activation_names);
  fields.fraction("layer_norm_eps", config.layer_norm_eps);
}

}  // namespace retape::detail
