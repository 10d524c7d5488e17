// For inputs that are JSON, a zero byte and a tail. Changed bytes seldom leave the JSON valid, so
// most mutations change one value of it, or the tail.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <random>

#include <retape/data/json.hpp>

#include "fuzz/target.hpp"

extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t room);

namespace {

using nlohmann::json;

std::string mutated(std::string bytes) {
  const std::size_t size = bytes.size();
  bytes.resize(2 * size + 16);
  bytes.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(bytes.data()), size, bytes.size()));
  return bytes;
}

json::iterator any_member(json& parent, std::mt19937& random) {
  return std::next(parent.begin(), static_cast<int>(random() % parent.size()));
}

bool has_members(const json& value) { return value.is_structured() && !value.empty(); }

/// Walks down from the root, so that a long vocabulary does not draw all the changes.
json& any_value(json& root, std::mt19937& random) {
  json* value = &root;
  while (has_members(*value) && random() % 8 != 0) value = &*any_member(*value, random);
  return *value;
}

json edge_value(std::mt19937& random) {
  static const json values = json::parse(R"([
    null, true, false, "", [], {}, 0, 1, 2, -1, 0.5, 1e300, -1e300, 1e-320, 16777215, 2147483648,
    4294967296, 281474976710656, 4611686018427387904, 9223372036854775807, 9223372036854775808,
    18446744073709551615, -9223372036854775808])");
  return values[random() % values.size()];
}

void change_one_value(json& root, std::mt19937& random) {
  json& value = any_value(root, random);
  const auto choice = random() % 8;
  if (choice == 0) {
    value = json(any_value(root, random));
  } else if (choice == 1 && has_members(value)) {
    value.erase(any_member(value, random));
  } else if (choice > 2 && value.is_string()) {
    value = mutated(value.get<std::string>());
  } else if (choice > 2 && value.is_array() && !value.empty()) {
    value.push_back(json(*any_member(value, random)));
  } else if (choice > 2 && value.is_object() && !value.empty()) {
    const auto member = any_member(value, random);
    value.emplace(mutated(member.key()), *member);
  } else if (choice > 2 && value.is_boolean()) {
    value = !value.get<bool>();
  } else if (choice > 5 && value.is_number_unsigned()) {
    value = value.get<std::uint64_t>() + random() % 9 - 4;
  } else {
    value = edge_value(random);
  }
}

}  // namespace

extern "C" std::size_t LLVMFuzzerCustomMutator(std::uint8_t* data, std::size_t size,
                                               std::size_t room, unsigned seed) {
  std::mt19937 random(seed);
  const auto [text, tail] = fuzz::split({reinterpret_cast<const char*>(data), size});
  const auto choice = random() % 4;
  std::string input;
  if (choice == 0) {
    input = std::string(text) + '\0' + mutated(std::string(tail));
  } else if (choice > 1 &&
             retape::detail::measure_json(text).depth <= retape::detail::max_json_depth &&
             json::accept(text)) {
    json root = json::parse(text);
    change_one_value(root, random);
    input = root.dump(-1, ' ', false, json::error_handler_t::ignore) + '\0' + std::string(tail);
  }
  if (input.empty() || input.size() > room) return LLVMFuzzerMutate(data, size, room);
  std::ranges::copy(input, data);
  return input.size();
}
