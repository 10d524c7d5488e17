// A value in a tokenizer's JSON files that knows where it lies, so that errors can say so.
#pragma once

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "retape/core/error.hpp"

namespace retape::detail::tokenizing {

using Id = std::int32_t;
inline constexpr Id no_id = -1;
inline constexpr Id max_id = (1 << 24) - 1;
/// The longest token or pattern, which bounds the work at each position of a text.
inline constexpr std::size_t max_string_bytes = 4096;
inline constexpr std::size_t max_steps = 64;

inline std::string in_quotes(std::string_view text) { return '"' + std::string(text) + '"'; }

class Field {
 public:
  Field(const nlohmann::json& root, const std::string& file) : Field(&root, file + ": ") {}

  /// Where the value lies, such as "tokenizer.json: model.vocab".
  const std::string& place() const { return place_; }
  /// The value, which is null for a missing member.
  const nlohmann::json& json() const { return *value_; }
  bool absent() const { return value_->is_null(); }

  [[noreturn]] void refuse(const std::string& cause) const {
    fail("Tokenizer", place_, ": ", cause);
  }
  [[noreturn]] void refuse_type(const std::string& type, const char* supported) const {
    refuse(type + " is not supported, only " + supported);
  }
  void expect(bool condition, const char* kind) const {
    if (condition) return;
    const std::string found = value_->is_number() ? value_->dump() : value_->type_name();
    refuse(std::string("expected ") + kind + ", but found " + (absent() ? "nothing" : found));
  }

  Field operator[](const std::string& key) const {
    static const nlohmann::json missing;
    expect(value_->is_object(), "an object");
    const auto member = value_->find(key);
    return {member == value_->end() ? &missing : &*member,
            place_ + (place_.ends_with(": ") ? "" : ".") + key};
  }

  std::size_t size() const {
    expect(value_->is_array(), "an array");
    return value_->size();
  }
  Field at(std::size_t index) const {
    if (index >= size()) refuse("the array is too short");
    return {&(*value_)[index], place_ + '[' + std::to_string(index) + ']'};
  }

  const std::string& text() const {
    expect(value_->is_string(), "a string");
    const auto& text = value_->get_ref<const std::string&>();
    check_length(text);
    return text;
  }
  std::string text_or(const std::string& fallback) const { return absent() ? fallback : text(); }
  void check_length(const std::string& text) const {
    if (text.size() <= max_string_bytes) return;
    refuse(join("a string of ", text.size(), " bytes exceeds the limit of ", max_string_bytes));
  }

  bool flag_or(bool fallback) const {
    expect(absent() || value_->is_boolean(), "true or false");
    return absent() ? fallback : value_->get<bool>();
  }
  std::size_t count() const {
    expect(value_->is_number_unsigned(), "a whole number of 0 or more");
    return value_->get<std::size_t>();
  }
  Id id() const {
    if (count() > max_id) refuse(join("the id ", count(), " exceeds the limit of ", max_id));
    return static_cast<Id>(count());
  }

  /// Refuses any key that is not `known`, because an unknown option could change the tokens.
  void allow_options(std::initializer_list<std::string_view> known) const {
    expect(value_->is_object(), "an object");
    for (const auto& [key, value] : value_->get_ref<const nlohmann::json::object_t&>()) {
      if (key == "type" || std::find(known.begin(), known.end(), key) != known.end()) continue;
      refuse("the option " + in_quotes(key.substr(0, 100)) + " is not supported");
    }
  }

  /// Returns this component or, if it is a Sequence, the components under its key `list`.
  std::vector<Field> steps(const std::string& list) const {
    if (absent()) return {};
    if ((*this)["type"].text() != "Sequence") return {*this};
    allow_options({list});
    const Field members = (*this)[list];
    std::vector<Field> flat;
    for (std::size_t i = 0; i < members.size(); ++i) {
      for (const Field& step : members.at(i).steps(list)) flat.push_back(step);
      if (flat.size() > max_steps) refuse(join("there are more than ", max_steps, " steps"));
    }
    return flat;
  }

 private:
  Field(const nlohmann::json* value, std::string place) : value_(value), place_(std::move(place)) {}

  const nlohmann::json* value_;
  std::string place_;
};

}  // namespace retape::detail::tokenizing
