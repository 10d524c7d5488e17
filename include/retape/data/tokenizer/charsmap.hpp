// SentencePiece's table of replacements. In base64, it holds the size of a trie in bytes, that
// trie, and the replacements, each of which ends with a zero byte. The trie is a double array in
// the layout of darts-clone: a node's child for the byte b is the unit at the node's base ^ b.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "retape/core/error.hpp"
#include "retape/data/tokenizer/field.hpp"
#include "retape/data/tokenizer/utf8.hpp"

namespace retape::detail::tokenizing {

class Charsmap {
 public:
  /// It checks every position that a search could reach, so `find` needs no checks.
  explicit Charsmap(const Field& field) {
    const std::string bytes = from_base64(field);
    if (bytes.size() < unit_bytes) refuse(field, "it is too short to hold the size of its trie");
    const std::size_t trie_bytes = unit_at(bytes, 0);
    if (trie_bytes > bytes.size() - unit_bytes) {
      refuse(field, join("its trie has ", trie_bytes, " bytes, but only ",
                         bytes.size() - unit_bytes, " follow"));
    }
    if (trie_bytes == 0 || trie_bytes % block_bytes != 0) {
      refuse(field, join("its trie has ", trie_bytes, " bytes, not whole blocks of ", block_bytes));
    }
    for (std::size_t at = unit_bytes; at <= trie_bytes; at += unit_bytes) {
      units_.push_back(unit_at(bytes, at));
    }
    replacements_ = bytes.substr(unit_bytes + trie_bytes);
    if (valid_bytes(replacements_) < replacements_.size()) {
      refuse(field, "its replacements are not valid UTF-8");
    }
    for (std::size_t node = 0; node < units_.size(); ++node) check_node(field, node);
  }

  /// Returns the replacement of the shortest key that starts `text`.
  std::optional<std::string_view> find(std::string_view text) const {
    std::size_t node = 0;
    for (const char c : text) {
      const auto byte = static_cast<std::uint8_t>(c);
      node = base(node) ^ byte;
      if (byte == 0 || (units_[node] & (value_bit | 0xFFU)) != byte) break;
      if (ends_key(node)) return replacements_.c_str() + value(node);
    }
    return std::nullopt;
  }

 private:
  static constexpr std::size_t unit_bytes = 4;
  /// A node's children lie in the same block of 256 units as its base.
  static constexpr std::size_t block_bytes = 256 * unit_bytes;
  /// This bit marks a unit that is no node, but holds the place of a replacement.
  static constexpr std::uint32_t value_bit = 1U << 31U;

  [[noreturn]] static void refuse(const Field& field, const std::string& cause) {
    field.refuse("it is damaged: " + cause);
  }

  static std::string from_base64(const Field& field) {
    static constexpr std::string_view digits =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    field.expect(field.json().is_string(), "a string");
    std::string_view text = field.json().get_ref<const std::string&>();
    for (int i = 0; i < 2 && text.ends_with('='); ++i) text.remove_suffix(1);
    std::string bytes;
    std::size_t bits = 0;
    for (std::size_t i = 0; i < text.size(); ++i) {
      const std::size_t digit = digits.find(text[i]);
      if (digit == std::string_view::npos) refuse(field, join("it is not base64 at byte ", i));
      bits = bits << 6U | digit;
      // Of four digits, each but the first completes a byte.
      if (i % 4 != 0) bytes += static_cast<char>(bits >> (6 - 2 * (i % 4)));
    }
    if (text.size() % 4 == 1) refuse(field, "its base64 ends in the middle of a byte");
    return bytes;
  }

  static std::uint32_t unit_at(std::string_view bytes, std::size_t at) {
    std::uint32_t unit = 0;
    for (std::size_t i = 0; i < unit_bytes; ++i) {
      unit |= std::uint32_t{static_cast<std::uint8_t>(bytes[at + i])} << (8 * i);
    }
    return unit;
  }

  /// Bits 10 and up hold the distance to the base, which bit 9 multiplies by 256.
  std::size_t base(std::size_t node) const {
    const std::size_t unit = units_[node];
    return node ^ (unit >> 10U << ((unit & 0x200U) != 0 ? 8U : 0U));
  }
  bool ends_key(std::size_t node) const { return (units_[node] & 0x100U) != 0; }
  std::size_t value(std::size_t node) const { return units_[base(node)] & ~value_bit; }

  void check_node(const Field& field, std::size_t node) const {
    if (node > 0 && (units_[node] & value_bit) != 0) return;
    if (base(node) >= units_.size()) refuse(field, join("unit ", node, " points outside the trie"));
    if (!ends_key(node)) return;
    if (value(node) >= replacements_.size() || U8_IS_TRAIL(replacements_[value(node)])) {
      refuse(field, join("unit ", node, " points to no replacement"));
    }
  }

  std::vector<std::uint32_t> units_;
  std::string replacements_;
};

}  // namespace retape::detail::tokenizing
