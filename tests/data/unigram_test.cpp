// What the recorded answers cannot show about Unigram and the normalizer Precompiled.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include <retape/data/tokenizer.hpp>
#include <retape/data/tokenizer/precompiled.hpp>
#include <retape/data/tokenizer/scores.hpp>

#include "support/files.hpp"

namespace unigram_test {
namespace {

namespace tokenizing = retape::detail::tokenizing;
using doctest::Contains;
using nlohmann::json;
using retape::data::Tokenizer;
using Units = std::vector<std::uint32_t>;

std::string base64(const std::string& bytes) {
  const std::string_view digits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (std::size_t bit = 0; bit < 8 * bytes.size(); bit += 6) {
    const auto byte = [&](std::size_t at) { return static_cast<std::uint8_t>(bytes[at]); };
    text += digits[(byte(bit / 8) * 256 + byte(bit / 8 + 1)) >> (10 - bit % 8) & 63];
  }
  return text;
}

/// The trie's size and then the trie, whose only key is "a". Its replacement starts at `place`.
Units one_key(std::uint32_t place = 0) {
  Units units(257);
  units[0] = 1024;
  units[1] = 1U << 10U;
  units[1 + (1 ^ 'a')] = 'a' | 0x100U | (1U ^ 'a' ^ 2U) << 10U;
  units[1 + 2] = 1U << 31U | place;
  return units;
}

std::string charsmap(const Units& units, const std::string& replacements = "é") {
  std::string bytes;
  for (const std::uint32_t unit : units) {
    for (unsigned shift = 0; shift < 32; shift += 8) bytes += static_cast<char>(unit >> shift);
  }
  return base64(bytes + replacements + '\0');
}

std::string normalized(const json& map, std::string text = "bab") {
  const json step{{"precompiled_charsmap", map}};
  tokenizing::Precompiled(tokenizing::Field(step, "file"))(text);
  return text;
}

TEST_CASE("Precompiled: a damaged charsmap is refused with the cause") {
  REQUIRE(normalized(charsmap(one_key())) == "béb");
  const auto with_unit = [](std::size_t index, std::uint32_t unit) {
    Units units = one_key();
    units[index] = unit;
    return charsmap(units);
  };
  CHECK_THROWS_WITH(normalized(nullptr), Contains("precompiled_charsmap: expected a string"));
  CHECK_THROWS_WITH(normalized(""),
                    Contains("precompiled_charsmap: it is damaged: it is too short"));
  CHECK_THROWS_WITH(normalized("AA?A"), Contains("not base64 at byte 2"));
  CHECK_THROWS_WITH(normalized("AAAAA"), Contains("ends in the middle of a byte"));
  CHECK_THROWS_WITH(normalized(with_unit(0, ~0U)), Contains("4294967295 bytes, but only 1027"));
  CHECK_THROWS_WITH(normalized(with_unit(0, 0)), Contains("not whole blocks"));
  CHECK_THROWS_WITH(normalized(with_unit(0, 1020)), Contains("not whole blocks"));
  CHECK_THROWS_WITH(normalized(with_unit(1, ~0U)), Contains("unit 0 points outside the trie"));
  CHECK_THROWS_WITH(normalized(with_unit(9, 0x600)), Contains("unit 8 points outside the trie"));
  CHECK_THROWS_WITH(normalized(charsmap(one_key(3))), Contains("points to no replacement"));
  CHECK_THROWS_WITH(normalized(charsmap(one_key(1))), Contains("points to no replacement"));
  CHECK_THROWS_WITH(normalized(charsmap(one_key(), "\xC3")), Contains("not valid UTF-8"));
  CHECK_THROWS_WITH(normalized(charsmap(one_key(), std::string(99, 'x'))), Contains("32 times"));
}

TEST_CASE("Precompiled: a charsmap with random damage is refused, or gives valid text") {
  const json file =
      json::parse(retape::testing::read_file(RETAPE_FIXTURES "/tokenizers/xlmr/tokenizer.json"));
  std::mt19937 random(1);
  int refused = 0;
  for (int trial = 0; trial < 500; ++trial) {
    std::string map = file["normalizer"]["precompiled_charsmap"];
    for (int i = 0; i < 2; ++i) map[random() % map.size()] = "ABQgw/"[random() % 6];
    try {
      const std::string text = normalized(map, "e\u0301 \uFB01\u00B2\t\uFF21\u200D\u3000 abc");
      CHECK(tokenizing::valid_bytes(text) == text.size());
    } catch (const retape::Error& error) {
      CHECK(error.what() == Contains("it is damaged"));
      ++refused;
    }
  }
  CHECK(refused > 50);
  CHECK(refused < 450);
}

TEST_CASE("Unigram: without an unk_id, only an unknown character is an error") {
  const retape::testing::ScratchFolder folder;
  retape::testing::write_file(folder / "tokenizer.json",
                              R"({"model": {"vocab": [["a", -1], ["aa", -1.5]]}})");
  const Tokenizer tokenizer(folder / "");
  CHECK(tokenizer.encode("aaa").ids == std::vector<retape::Index>{0, 1});
  CHECK(tokenizer.encode(std::string(100000, 'a')).ids == std::vector<retape::Index>(50000, 1));
  CHECK_THROWS_WITH(tokenizer.encode("aé"),
                    Contains(R"(unk_id: there is none, but the text has "é")"));
}

TEST_CASE("Unigram: an export keeps each score, in its shortest digits") {
  const json file = json::parse(
      R"({"decoder": null, "model": {"unk_id": 0, "vocab": [["]", 0.0], ["\"", -3.4635426998138428]]}})");
  const std::string text = tokenizing::dump_tokenizer(file);
  CHECK(json::parse(text) == file);
  CHECK(text.find("-3.4635426998138428e+00") != std::string::npos);
}

}  // namespace
}  // namespace unigram_test
