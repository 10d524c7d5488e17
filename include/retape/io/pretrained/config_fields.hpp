// A model's config.json. One function, `config_fields(fields, config)`, lists a config's fields
// once, and serves both for reading the file and for writing it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "retape/core/size2d.hpp"
#include "retape/nn/activation.hpp"

namespace retape::io {

/// A JSON value that is neither a list nor an object.
using ConfigValue = std::variant<std::nullptr_t, bool, Index, double, std::string>;

/// The keys of a config.json, or of an object inside it, while it is being read or written. When
/// reading, each call checks one key and copies it into a field; an absent key leaves the field at
/// its default, and an error names the file and the key. When writing, the same call copies the
/// field into the key.
class ConfigFields {
 public:
  static constexpr Index max_size = Index{1} << 24;
  static constexpr Index max_layers = 1024;
  static constexpr Index max_labels = Index{1} << 20;
  static constexpr double max_weights = 1e10;

  /// Opens `folder`/config.json for reading. Errors start with `op`. Here and in each section, the
  /// keys that change any model in transformers, such as `quantization_config`, are refused.
  ConfigFields(const std::filesystem::path& folder, std::string_view op);

  bool reading() const { return reading_; }
  bool writing() const { return !reading_; }

  /// The keys of a nested object, which may be absent.
  ConfigFields section(const std::string& key) const;

  /// A whole number from `low` to `high`. An optional one may also be null.
  void size(const std::string& key, Index& field, Index low = 1, Index high = max_size) const;
  void size(const std::string& key, std::optional<Index>& field, Index low = 1,
            Index high = max_size) const;

  /// A list of whole numbers from `low` to `high`.
  void sizes(const std::string& key, std::vector<Index>& field, Index low = 1,
             Index high = max_size) const;

  /// One token's id, a list of ids, or null for none, as `eos_token_id` is.
  void token_ids(const std::string& key, std::vector<Index>& field) const;

  /// One size, or [height, width]. For `square`, both must be equal.
  void sides(const std::string& key, Size2d& field) const;
  void square(const std::string& key, Index& field) const;

  void number(const std::string& key, double& field,
              double low = std::numeric_limits<double>::lowest(),
              double high = std::numeric_limits<double>::max()) const;

  /// A number from 0 to 1. An optional one may also be null.
  void fraction(const std::string& key, double& field) const { number(key, field, 0, 1); }
  void fraction(const std::string& key, std::optional<double>& field) const;

  void flag(const std::string& key, bool& field) const;
  void text(const std::string& key, std::string& field) const;

  /// One of several names, each of which stands for a value. A value's first name is written.
  template <std::equality_comparable Value>
  void choice(const std::string& key, Value& field,
              std::initializer_list<std::pair<std::string_view, Value>> choices) const {
    std::vector<std::string_view> names;
    for (const auto& choice : choices) names.push_back(choice.first);
    const auto present =
        std::ranges::find(choices, field, &std::pair<std::string_view, Value>::second);
    const std::size_t chosen = choose(key, names, present - choices.begin());
    if (chosen < names.size()) field = choices.begin()[chosen].second;
  }

  /// An activation under any of its names in transformers.
  void activation(const std::string& key, nn::Activation& field) const;

  /// The keys `num_labels`, `id2label` and `label2id`. transformers writes none of them for two
  /// labels, so a config for its files should have 2 as the default count.
  void labels(Index& count, std::vector<std::string>& names) const;

  /// Like `labels`, for a config that serves models with and without a classifier. The labels are
  /// written only if the architecture ends in "Classification". Keys that describe the source's
  /// task, such as `problem_type`, stay only if the architecture and the labels are the source's.
  void classifier_labels(Index& count, std::vector<std::string>& names) const;

  /// Refuses a file in which the key has any other value than this or null. Nothing is written.
  void expect(const std::string& key, const ConfigValue& value) const;

  /// Like `expect`, but the value is also written. This is the call for `model_type`.
  void constant(const std::string& key, const ConfigValue& value) const;

  /// Throws "KEY is VALUE, but it must be `expected`".
  [[noreturn]] void refuse(const std::string& key, std::string_view expected) const;

  /// When reading, refuses a count of weights that only a damaged file can have. Call it with a
  /// rough count, so that the error comes before anything is allocated.
  void limit_weights(double weights) const;

  /// Whether the key is present and not null.
  bool is_set(const std::string& key) const;
  bool holds(const std::string& key, const ConfigValue& value) const;

  /// When writing, removes keys that the config's source had and that no longer hold.
  void erase(std::initializer_list<const char*> keys) const;

  /// When writing, makes transformers refuse the export and print `reason`. It is for a model that
  /// transformers would load, but would compute differently.
  void refuse_in_transformers(std::string_view reason) const;

  /// The name of the model's class in transformers: the file's first, or the one being exported.
  const std::string& architecture() const { return architecture_; }

  /// The start of an error message about these keys.
  const std::string& where() const { return where_; }

  /// The object itself, for values of other forms. Using it takes <nlohmann/json.hpp>.
  nlohmann::json& json() const { return *json_; }
  std::string json_text() const;

 private:
  friend class ExportedConfig;

  ConfigFields() = default;

  const nlohmann::json* find(const std::string& key) const;
  void refuse_unsupported_keys() const;
  Index whole(const std::string& key, const nlohmann::json& value, Index low, Index high) const;
  std::size_t choose(const std::string& key, const std::vector<std::string_view>& names,
                     std::size_t present) const;
  void read_id2label(Index& count, std::vector<std::string>& names) const;
  void read_label2id(Index count, std::vector<std::string>& names) const;

  bool reading_ = false;
  std::string where_;
  std::string architecture_;
  std::shared_ptr<nlohmann::json> json_;
};

/// A struct with a function `config_fields(fields, config)` in its namespace, or as its friend.
template <class Config>
concept PretrainedConfig =
    std::semiregular<Config> &&
    requires(const ConfigFields& fields, Config& config) { config_fields(fields, config); };

}  // namespace retape::io

namespace retape::detail {

/// A `config_fields` that accepts a temporary fills in a copy, and so would silently read nothing.
template <class Config>
concept FillsCopyOfConfig =
    requires(const io::ConfigFields& fields) { config_fields(fields, std::declval<Config>()); };

}  // namespace retape::detail

namespace retape::io {

/// Reads `folder`/config.json. If the config has a `std::string source_json`, that receives the
/// whole file, so that an export keeps the keys that `config_fields` does not list.
template <PretrainedConfig Config>
Config read_config(const std::filesystem::path& folder, std::string_view op = "read_config") {
  static_assert(!detail::FillsCopyOfConfig<Config>,
                "retape: `config_fields` must take the config as `Config&`, to fill it in");
  const ConfigFields fields(folder, op);
  Config config{};
  if constexpr (requires { config.source_json; }) config.source_json = fields.json_text();
  config_fields(fields, config);
  return config;
}

/// The config.json that an export gets. A default-constructed one stands for none.
class ExportedConfig {
 public:
  ExportedConfig() = default;

  /// `architecture` is the name of the model's class, such as "BertForMaskedLM".
  template <PretrainedConfig Config>
  ExportedConfig(const Config& config, std::string architecture)
      : architecture_(std::move(architecture)),
        write_([config](const ConfigFields& fields) {
          Config copy = config;
          config_fields(fields, copy);
        }),
        read_([](const std::filesystem::path& folder, std::string_view op) {
          read_config<Config>(folder, op);
        }) {
    if constexpr (requires { config.source_json; }) source_json_ = config.source_json;
  }

  bool defined() const { return write_ != nullptr; }

  const std::string& architecture() const { return architecture_; }

  /// The file's text, for weights of this `dtype`, such as "float32".
  std::string text(const std::string& dtype) const;

  /// Throws if `read_config` refuses the config.json in `folder`. Errors start with `op`.
  void read_back(const std::filesystem::path& folder, std::string_view op) const {
    if (defined()) read_(folder, op);
  }

 private:
  std::string architecture_;
  std::string source_json_;
  std::function<void(const ConfigFields&)> write_;
  void (*read_)(const std::filesystem::path& folder, std::string_view op) = nullptr;
};

}  // namespace retape::io

#ifndef RETAPE_COMPILED
#include "retape/io/pretrained/config_fields.ipp"
#endif
