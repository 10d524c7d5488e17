// The scores of a Unigram vocabulary as text. Their last bit decides between cuts that otherwise
// tie, such as those of a row of dots, so it must be the same here as in transformers.
#pragma once

#include <nlohmann/json.hpp>

#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string>

namespace retape::detail::tokenizing {

/// The fewest digits that identify `score`, which are those that Python and the package write.
inline std::string shortest_digits(double score) {
  std::array<char, 32> text{};
  char* const first = text.data();
  return {first,
          std::to_chars(first, first + text.size(), score, std::chars_format::scientific).ptr};
}

/// The score that the tokenizers package reads. It rounds twice: once when it takes the digits for
/// a whole number, and once when it divides that by a power of ten.
inline double as_package_reads(double score) {
  const std::string text = shortest_digits(std::abs(score));
  std::uint64_t digits = 0;
  int decimals = -1;
  std::size_t at = 0;
  for (; text[at] != 'e'; ++at) {
    if (text[at] == '.') continue;
    digits = digits * 10 + (text[at] - '0');
    ++decimals;
  }
  decimals -= std::stoi(text.substr(at + 1));
  if (decimals <= 0 || decimals > 308) return score;
  return std::copysign(static_cast<double>(digits) / std::pow(10.0, decimals), score);
}

/// Writes a checked tokenizer.json. nlohmann sometimes picks other digits than the shortest, from
/// which the package would read another score.
inline std::string dump_tokenizer(const nlohmann::json& file) {
  if (!file["model"]["vocab"].is_array()) return file.dump();
  const auto members_except = [](const nlohmann::json& object, const char* skipped) {
    std::string text;
    for (const auto& [key, value] : object.items()) {
      if (key != skipped) text += nlohmann::json(key).dump() + ':' + value.dump() + ',';
    }
    return text;
  };
  std::string text = '{' + members_except(file, "model") + R"("model":{)" +
                     members_except(file["model"], "vocab") + R"("vocab":[)";
  for (const nlohmann::json& entry : file["model"]["vocab"]) {
    if (text.back() == ']') text += ',';
    text += '[' + entry[0].dump() + ',' + shortest_digits(entry[1].get<double>()) + ']';
  }
  return text + "]}}";
}

}  // namespace retape::detail::tokenizing
