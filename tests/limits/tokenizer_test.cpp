#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <string>
#include <vector>

#include <retape/data/tokenizer.hpp>

#include "support/files.hpp"
#include "support/memory_cap.hpp"

namespace tokenizer_limits_test {

using namespace retape::testing;
using nlohmann::json;
using retape::data::Tokenizer;

struct TinyTokenizer {
  ScratchFolder folder;
  json file = json::parse(R"({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}})");

  Tokenizer load() const {
    write_file(folder / "tokenizer.json", file.dump());
    return Tokenizer(folder / "tokenizer.json");
  }

  void check_load(const std::string& cause) const {
    write_file(folder / "tokenizer.json", file.dump());
    check_capped_refusal([&] { Tokenizer{folder / "tokenizer.json"}; }, cause);
  }

  void check_encode(const std::string& text, const std::string& cause) const {
    const Tokenizer tokenizer = load();
    check_capped_refusal([&] { tokenizer.encode(text); }, cause);
  }

  void replace_a(const std::string& content, int times) {
    const json step{{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", content}};
    file["normalizer"] = {{"type", "Sequence"}, {"normalizers", std::vector<json>(times, step)}};
  }

  void split_on(const std::string& regex) {
    file["pre_tokenizer"] = {
        {"type", "Split"}, {"behavior", "Isolated"}, {"pattern", {{"Regex", regex}}}};
  }
};

TEST_CASE_FIXTURE(TinyTokenizer, "tokenizer: normalizing cannot blow up a text or an added token") {
  const std::string cause = "more than 32 times as long";
  replace_a("aa", 5);
  CHECK(load().encode("a").ids.size() == 32);
  replace_a(repeat("a", 4096), 1);
  check_encode(repeat("a", 100'000), cause);
  replace_a("aa", 64);
  check_encode("a", cause);
  file["added_tokens"] = json::parse(R"([{"id": 0, "content": "a"}])");
  check_load(cause);
}

TEST_CASE_FIXTURE(TinyTokenizer,
                  "tokenizer: neither marking spaces nor decoding can blow up a text") {
  replace_a("aa", 64);
  file["decoder"] = {{"type", "Sequence"}, {"decoders", file["normalizer"]["normalizers"]}};
  const Tokenizer tokenizer = load();
  const std::vector<retape::Index> ids{0};
  check_capped_refusal([&] { tokenizer.decode(ids); }, "decoding makes a text more than 32 times");

  const json step{{"type", "Metaspace"}, {"replacement", "_"}};
  file["pre_tokenizer"] = {{"type", "Sequence"}, {"pretokenizers", std::vector<json>(2, step)}};
  check_load("a second Metaspace");
}

TEST_CASE_FIXTURE(TinyTokenizer, "tokenizer: the character that grows most is within the limit") {
  file["normalizer"] = {{"type", "NFKD"}};
  CHECK_NOTHROW(load().encode("\uFDFA"));
}

TEST_CASE_FIXTURE(TinyTokenizer, "tokenizer: parts of the file that are too large are refused") {
  SUBCASE("a token") {
    file["model"]["vocab"][repeat("a", 4097)] = 1;
    check_load("a string of 4097 bytes exceeds the limit of 4096");
  }
  SUBCASE("an id") {
    file["model"]["vocab"]["b"] = 1 << 24;
    check_load("the id 16777216 exceeds the limit");
  }
  SUBCASE("the steps") {
    replace_a("a", 65);
    check_load("more than 64 steps");
  }
  SUBCASE("the added tokens") {
    for (int id = 1; id < 2200; ++id) {
      file["added_tokens"].push_back(
          {{"id", id}, {"content", std::to_string(id) + repeat("b", 4000)}});
    }
    check_load("they exceed the limit of 8388608 bytes");
  }
  SUBCASE("a template") {
    const json piece{{"SpecialToken", {{"id", "many"}, {"type_id", 0}}}};
    file["post_processor"] = {{"type", "TemplateProcessing"},
                              {"single", std::vector<json>(10'000, piece)},
                              {"special_tokens", {{"many", {{"ids", std::vector(4000, 0)}}}}}};
    check_load("it has over 4096 tokens");
  }
}

TEST_CASE_FIXTURE(TinyTokenizer, "tokenizer: a text or a search that is too large is refused") {
  check_encode(std::string((256U << 20U) + 1, 'a'), "over the limit of 268435456");
  split_on("(a+)+b");
  check_encode(repeat("a", 60), "backtracks too much");
  split_on(repeat("(", 200) + repeat(")", 200));
  check_load("is not a valid regular expression");
}

TEST_CASE("tokenizer: 260,000 tokens and 500,000 merges, indented, are within the limits") {
  std::string vocab;
  std::string merges;
  for (int id = 0, count = 0; id < 260'000; ++id) {
    const std::string token = std::to_string(id);
    vocab += retape::detail::join(id == 0 ? "\"" : ",\n      \"", token, "\": ", token);
    for (std::size_t cut = 1; cut < token.size() && count < 500'000; ++cut) {
      if (token[cut] == '0') continue;
      merges += (count++ == 0 ? "[\"" : ",\n      [\n        \"") + token.substr(0, cut) +
                "\",\n        \"" + token.substr(cut) + "\"\n      ]";
    }
  }
  const ScratchFolder folder;
  write_file(folder / "tokenizer.json",
             R"({"model": {"vocab": {)" + vocab + R"(}, "merges": [)" + merges + "]}}");
  const auto load = [&] { CHECK(Tokenizer(folder / "").vocab_size() == 260'000); };
  CHECK(capped_outcome(load, 320) == "accepted");
}

}  // namespace tokenizer_limits_test
