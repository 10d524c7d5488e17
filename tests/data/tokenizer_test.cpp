#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <cstddef>
#include <fstream>
#include <functional>
#include <iterator>
#include <optional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#include <retape/data/tokenizer.hpp>
#include <retape/data/tokenizer/utf8.hpp>

#include "support/files.hpp"

namespace tokenizer_test {
namespace {

using nlohmann::json;
using retape::Index;
using retape::data::Encoding;
using retape::data::Tokenizer;
using retape::testing::read_file;
using retape::testing::ScratchFolder;
using retape::testing::write_file;
using Ids = std::vector<Index>;

std::string fixture(const std::string& name) { return RETAPE_FIXTURES "/tokenizers/" + name; }

json file_of(const std::string& name) {
  return json::parse(read_file(fixture(name) + "/tokenizer.json"));
}

Tokenizer load(const json& file) {
  const ScratchFolder folder;
  write_file(folder / "tokenizer.json", file.dump());
  return Tokenizer(folder / "tokenizer.json");
}

/// A fixture with `value` at the JSON pointer `place`.
Tokenizer changed(const std::string& name, const std::string& place, const std::string& value) {
  json file = file_of(name);
  file[json::json_pointer(place)] = json::parse(value);
  return load(file);
}

Tokenizer splitting_on(const std::string& regex) {
  return changed("clip", "/pre_tokenizer/pretokenizers/0/pattern/Regex", json(regex).dump());
}

void check_error(const std::function<void()>& action, const std::string& cause) {
  std::string message = "nothing was thrown";
  try {
    action();
  } catch (const retape::Error& error) {
    message = error.what();
  }
  CAPTURE(message);
  CAPTURE(cause);
  CHECK(message.find(cause) != std::string::npos);
}

std::string repeated(const std::string& part, std::size_t count) {
  std::string text = part;
  while (text.size() < part.size() * count) text += text;
  text.resize(part.size() * count);
  return text;
}

Ids bare_ids(const Tokenizer& tokenizer, const std::string& text) {
  return tokenizer.encode(text, {.add_special_tokens = false}).ids;
}

/// Characters of one to four bytes, and many spaces.
std::string random_text(std::mt19937& random) {
  std::string text;
  for (auto count = random() % 30; count > 0; --count) {
    const unsigned ends[] = {0x21, 0x80, 0x80, 0x800, 0xD800, 0x110000};
    const auto c = static_cast<int>(random() % ends[random() % 6]);
    retape::detail::tokenizing::append_char(text, U_IS_SURROGATE(c) || c % 5 == 0 ? ' ' : c);
  }
  return text;
}

/// Checks a file of recorded cases, and returns their number.
int check_cases(const std::string& cases) {
  std::ifstream lines(fixture(cases));
  std::optional<Tokenizer> tokenizer;
  std::string name;
  int count = 0;
  for (std::string line; std::getline(lines, line);) {
    const json entry = json::parse(line);
    if (entry.contains("folder")) {
      json file = file_of(entry["folder"]);
      file.update(entry["sections"]);
      tokenizer = load(file);
      name = entry["name"];
      continue;
    }
    CAPTURE(name);
    CAPTURE(line);
    retape::data::EncodeOptions options{.add_special_tokens = entry.value("special", true)};
    if (entry.contains("max_length")) options.max_length = entry["max_length"].get<Index>();
    const std::string text = entry["text"];
    const Encoding encoding =
        entry.contains("pair")
            ? tokenizer->encode_pair(text, entry["pair"].get<std::string>(), options)
            : tokenizer->encode(text, options);
    CHECK(encoding.ids == entry["ids"].get<Ids>());
    CHECK(encoding.type_ids == entry.value("type_ids", Ids(encoding.ids.size(), 0)));
    CHECK(tokenizer->decode(encoding.ids) == entry["decoded"].get<std::string>());
    CHECK(tokenizer->decode(encoding.ids, false) == entry["decoded_whole"].get<std::string>());
    ++count;
  }
  return count;
}

TEST_CASE("tokenizer: ids, type ids and decoded texts are those of the tokenizers package") {
  CHECK(check_cases("cases.jsonl") > 200);
  CHECK(check_cases("unigram_cases.jsonl") > 30);
}

TEST_CASE("tokenizer: truncation keeps the special tokens and counts what it cuts") {
  const Tokenizer clip(fixture("clip"));
  const std::string text = repeated("a cat ", 50);
  const Encoding cut = clip.encode(text, {.max_length = 77});
  REQUIRE(cut.ids.size() == 77);
  CHECK(clip.id_to_token(cut.ids.front()) == "<|startoftext|>");
  CHECK(clip.id_to_token(cut.ids.back()) == "<|endoftext|>");
  CHECK(cut.truncated == 25);
  CHECK(clip.encode(text, {.max_length = 102}).truncated == 0);
  CHECK(clip.encode(text, {.max_length = 2}).ids == Ids{0, 1});
  CHECK(clip.encode_pair(text, text, {.max_length = 10}).truncated == 194);
  check_error([&] { clip.encode("", {.max_length = 1}); }, "max_length is 1, but there are 2");
  check_error([&] { clip.encode_pair("a", "a", {.max_length = 3}); }, "but there are 4");
  check_error([&] { clip.encode("a", {.max_length = -1, .add_special_tokens = false}); }, "is -1");
}

TEST_CASE("tokenizer: the file's truncation and padding do not apply") {
  json file = file_of("bert");
  file["truncation"] = json::parse(R"({"max_length": 3, "strategy": "LongestFirst"})");
  file["padding"] = json::parse(R"({"strategy": {"Fixed": 99}, "pad_token": "[SEP]"})");
  const Tokenizer tokenizer = load(file);
  CHECK(tokenizer.encode("the cat sat").ids ==
        Tokenizer(fixture("bert")).encode("the cat sat").ids);
  CHECK(tokenizer.pad_id() == 3);
}

TEST_CASE("tokenizer: the vocabulary") {
  const Tokenizer bert(fixture("bert"));
  CHECK(bert.vocab_size() == 300);
  CHECK(bert.num_special_tokens() == 2);
  CHECK(bert.num_special_tokens(true) == 3);
  CHECK(bert.add_special_tokens(Ids{7, 8}).ids == Ids{2, 7, 8, 3});
  CHECK(bert.add_special_tokens(Ids{7, 8}).type_ids == Ids{0, 0, 0, 0});
  CHECK_FALSE(bert.token_to_id("no such token"));

  const Tokenizer roberta(fixture("roberta"));
  CHECK(roberta.vocab_size() == 400);  // <mask> is only among the added tokens
  for (Index id = 0; id < 400; ++id) {
    CHECK(roberta.token_to_id(roberta.id_to_token(id).value()) == id);
    CHECK(roberta.is_special(id) == (id < 4 || id == 399));
  }
  for (const Index id : {Index{-1}, Index{400}, Index{1} << 32}) {
    CHECK_FALSE(roberta.id_to_token(id));
    CHECK_FALSE(roberta.is_special(id));
  }
  CHECK(roberta.decode(Ids{400, 0}, false) == "<s>");
  check_error([&] { roberta.decode(Ids{-100}); }, "negative id -100");
}

TEST_CASE("tokenizer: pad, mask and unknown come from the files beside it, else by name") {
  CHECK(Tokenizer(fixture("clip")).pad_id() == 1);
  CHECK_FALSE(Tokenizer(fixture("clip")).mask_id());
  CHECK_FALSE(load(file_of("clip")).pad_id());
  CHECK(load(file_of("clip")).unk_id() == 1);
  CHECK(load(file_of("bert")).pad_id() == 0);
  CHECK(load(file_of("bert")).mask_id() == 4);
  CHECK(load(file_of("roberta")).unk_id() == 3);

  const ScratchFolder folder;
  write_file(folder / "tokenizer.json", file_of("roberta").dump());
  write_file(folder / "tokenizer_config.json", R"({"pad_token": "</s>", "mask_token": null})");
  write_file(folder / "special_tokens_map.json",
             R"({"pad_token": "<s>", "unk_token": {"content": "<s>"}})");
  const Tokenizer tokenizer(folder / "");
  CHECK(tokenizer.pad_id() == 0);
  CHECK(tokenizer.unk_id() == 0);
  CHECK(tokenizer.mask_id() == 399);
  write_file(folder / "tokenizer_config.json", R"({"mask_token": "[MASK]"})");
  CHECK(Tokenizer(folder / "").mask_id() == 400);  // it is added, as in transformers
}

TEST_CASE("tokenizer: early files do not name the model's type") {
  for (const char* name : {"bert", "roberta"}) {
    json file = file_of(name);
    file["model"].erase("type");
    CHECK(bare_ids(load(file), "The cats") == bare_ids(Tokenizer(fixture(name)), "The cats"));
  }
}

TEST_CASE("tokenizer: byte-level BPE gives any text back, on several threads at once") {
  // The same cuts, by ICU's engine in place of the hand-written matcher.
  const Tokenizer by_regex = changed("roberta", "/pre_tokenizer", R"({
    "type": "Sequence", "pretokenizers": [
      {"type": "Split", "behavior": "Isolated", "pattern": {"Regex":
       "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"}},
      {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]})");
  const Tokenizer roberta(fixture("roberta"));
  const auto round_trips = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int i = 0; i < 150; ++i) {
      const std::string text = random_text(random);
      const Ids ids = roberta.encode(text).ids;
      CHECK(roberta.decode(ids) == text);
      CHECK(by_regex.encode(text).ids == ids);
    }
  };
  const std::jthread other(round_trips, 1);
  round_trips(2);
}

TEST_CASE("tokenizer: byte fallback gives any text back, and replaces broken characters") {
  const Tokenizer llama(fixture("llama"));
  std::mt19937 random(4);
  for (int i = 0; i < 150; ++i) {
    const std::string text = 'a' + random_text(random);
    CHECK(llama.decode(llama.encode(text).ids) == text);
  }
  const auto ids_of = [&](const std::vector<std::string>& tokens) {
    Ids ids;
    for (const std::string& token : tokens) ids.push_back(llama.token_to_id(token).value());
    return ids;
  };
  CHECK(llama.decode(ids_of({"<0xC3>", "<0xA9>", "a"})) == "\u00E9a");
  CHECK(llama.decode(ids_of({"<0xC3>", "<0xA9>", "<0xE2>", "a"})) == "\uFFFD\uFFFD\uFFFDa");
}

TEST_CASE("tokenizer: long runs take neither quadratic time nor a deep stack") {
  const Tokenizer bert(fixture("bert"));
  const Tokenizer roberta(fixture("roberta"));
  const Tokenizer clip(fixture("clip"));
  const std::string spaces(1'000'000, ' ');
  CHECK(bare_ids(clip, spaces + "a") == bare_ids(clip, "a"));
  CHECK(bare_ids(roberta, spaces + "<mask>") == Ids{399});
  // This one takes a frame of ICU's stack for each space, which is more than it allows by default.
  const Tokenizer collapsing = changed("clip", "/normalizer", R"({
    "type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "})");
  CHECK(bare_ids(collapsing, spaces + "a") == bare_ids(clip, "a"));

  constexpr std::size_t count = 50'000;
  const std::string word = repeated("he", count);
  CHECK(bare_ids(bert, word) == Ids{1});
  CHECK(bare_ids(roberta, word) == Ids(count, roberta.token_to_id("he").value()));
  CHECK(bare_ids(bert, "a" + repeated("\u0301\u0316", count)) == bare_ids(bert, "a"));
  const Tokenizer unlimited = changed("bert", "/model/max_input_chars_per_word", "1000000");
  CHECK(unlimited.decode(bare_ids(unlimited, word.substr(count))) == word.substr(count));
  const Tokenizer stripping =
      changed("roberta", "/added_tokens/-", R"({"id": 400, "content": " ", "rstrip": true})");
  CHECK(bare_ids(stripping, spaces.substr(0, count)) == Ids(count, 400));

  check_error([] { splitting_on("(a+)+b").encode(repeated("a", 60)); }, "backtracks too much");
}

TEST_CASE("tokenizer: invalid UTF-8 is an error") {
  const Tokenizer tokenizer(fixture("roberta"));
  for (const char* bad :
       {"\xE9 ", "\x80", "\xC0\xAF", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE2"}) {
    const std::string text = std::string("caf") + bad;
    check_error([&] { tokenizer.encode(text); }, "the text is not valid UTF-8 at byte 3");
    check_error([&] { tokenizer.encode_pair("a", text); }, "the second text is not valid");
  }
}

TEST_CASE("tokenizer: what is unsupported or malformed is refused, by name and place") {
  const struct {
    const char *name, *place, *value, *cause;
  } refusals[] = {
      {"bert", "/model/type", R"("Unigram")", "model.vocab: expected an array"},
      {"xlmr", "/model/vocab", "[]", "model.vocab: there are no tokens"},
      {"xlmr", "/model/vocab/5", R"(["a"])", "model.vocab[5]: expected a token and its score"},
      {"xlmr", "/model/vocab/5/1", "null", "model.vocab[5]: expected a token and its score"},
      {"xlmr", "/model/unk_id", "9999", "model.unk_id: it is 9999, but there are only"},
      {"xlmr", "/model/alpha", "0.1", R"(model: the option "alpha" is not supported)"},
      {"bert", "/model", R"({"vocab": {"a": 0}})", "model: WordLevel is not supported"},
      {"bert", "/pre_tokenizer/type", R"("Punctuation")", "pre_tokenizer: Punctuation is not"},
      {"bert", "/pre_tokenizer", R"({"type": "Metaspace", "replacement": "__"})",
       R"(pre_tokenizer.replacement: "__" is not one character)"},
      {"bert", "/pre_tokenizer",
       R"({"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"})",
       R"(pre_tokenizer.prepend_scheme: "first" is not supported after a normalizer)"},
      {"roberta", "/pre_tokenizer", R"({"type": "Sequence", "pretokenizers": [{"type": "Digits"},
        {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"}]})",
       R"(pre_tokenizer.pretokenizers[1].prepend_scheme: "first" is not supported after)"},
      {"bert", "/pre_tokenizer",
       R"({"type": "Metaspace", "replacement": "_", "add_prefix_space": false})",
       "pre_tokenizer.add_prefix_space: it is false, but"},
      {"clip", "/normalizer/normalizers/2/type", R"("Nmt")", "normalizer.normalizers[2]: Nmt is"},
      {"bert", "/post_processor/type", R"("Other")", "post_processor: Other is not supported"},
      {"bert", "/normalizer/upper", "true", R"(normalizer: the option "upper" is not supported)"},
      {"clip", "/model/byte_fallback", "true", "model.byte_fallback: it is not supported beside"},
      {"clip", "/model/dropout", "0.1", "model: dropout is not supported"},
      {"clip", "/pre_tokenizer/pretokenizers/0", R"({"type": "ByteLevel"})",
       "pre_tokenizer.pretokenizers[1]: a second ByteLevel"},
      {"bert", "/model", "null", "model: expected an object, but found nothing"},
      {"bert", "/normalizer/lowercase", "1", "normalizer.lowercase: expected true or false"},
      {"bert", "/model/vocab/a", "-1", "model.vocab.a: expected a whole number"},
      {"bert", "/model/vocab/a", "4294967296", "model.vocab.a: the id 4294967296 exceeds"},
      {"bert", "/model/vocab/a", "0", R"(model.vocab.a: "[PAD]" has the same id, 0)"},
      {"bert", "/model/unk_token", R"("<?>")", R"(model.unk_token: "<?>" is not in the vocab)"},
      {"roberta", "/model/merges/3", R"("a qq")", R"(model.merges[3]: "qq" is not in the vocab)"},
      {"roberta", "/model/merges/3", R"(["q", "z"])", R"(model.merges[3]: "qz" is not in the)"},
      {"roberta", "/model/merges/3", R"("a b c")", R"(model.merges[3]: "a b c" is not two)"},
      {"roberta", "/model/merges/3", R"(["a"])", "model.merges[3]: expected two tokens"},
      {"roberta", "/added_tokens/4/id", "500", R"(added_tokens[4]: "<mask>" has the id 500, but)"},
      {"roberta", "/post_processor/sep/1", "400", "post_processor.sep[1]: the id 400 is outside"},
      {"bert", "/post_processor/pair/3/Sequence/id", R"("A")", "post_processor.pair: it must have"},
      {"bert", "/post_processor/special_tokens", "{}", "post_processor.special_tokens.[CLS]: "},
  };
  for (const auto& refusal : refusals) {
    check_error([&] { changed(refusal.name, refusal.place, refusal.value); },
                std::string("tokenizer.json: ") + refusal.cause);
  }
  check_error([] { splitting_on("(a"); }, R"("(a" is not a valid regular expression)");
  check_error([] { splitting_on(""); }, "the pattern is empty");
  check_error([] { splitting_on(repeated("a", 5000)); }, "exceeds the limit of 4096");
  for (const char* other_meaning : {"\\h", "(?im:a.)", "\\p{N}{1,3}+"}) {
    check_error([&] { splitting_on(other_meaning); }, "in a regular expression is not supported");
  }
}

TEST_CASE("tokenizer: a part that is seldom needed is refused only when it is") {
  const Tokenizer no_decoder = changed("bert", "/decoder/type", R"("CTC")");
  CHECK(no_decoder.encode("").ids == Ids{2, 3});
  check_error([&] { no_decoder.decode(Ids{9}); }, "decoder: CTC is not supported");

  json file = file_of("roberta");
  file["model"]["unk_token"] = "<?>";
  file["pre_tokenizer"] = nullptr;
  const Tokenizer no_unknown = load(file);
  CHECK(no_unknown.encode("a").ids.size() == 3);
  check_error([&] { no_unknown.encode("\u65E5"); }, R"("<?>" is not in the vocabulary)");
}

TEST_CASE("tokenizer: any value of the wrong kind gives a tokenizer or an Error") {
  const json values = json::parse(R"([null, true, -1, 1.5, 99999, "", "A", [], [[]], {}])");
  std::mt19937 random(3);
  int refused = 0;
  for (const char* name : {"bert", "clip", "llama"}) {
    json file = file_of(name);
    // With a small vocabulary, most changes hit the other sections.
    file["model"]["vocab"] = json::parse(R"({"[PAD]": 0, "[UNK]": 1, "a": 2, "aa": 3})");
    file["added_tokens"] = json::parse(R"([{"id": 4, "content": "b", "lstrip": true}])");
    if (file["model"].contains("merges")) file["model"]["merges"] = json::array({"a a"});
    for (int i = 0; i < 100; ++i) {
      json broken = file;
      json* place = &broken;
      do {
        place = &*std::next(place->begin(), static_cast<int>(random() % place->size()));
      } while (place->is_structured() && !place->empty() && random() % 4 != 0);
      *place = values[random() % values.size()];
      try {
        const Tokenizer tokenizer = load(broken);
        tokenizer.decode(tokenizer.encode_pair("aaa b", "A").ids);
      } catch (const retape::Error&) {
        ++refused;
      }
    }
  }
  CHECK(refused > 150);
  CHECK(refused < 300);
}

TEST_CASE("tokenizer: a folder without tokenizer.json") {
  for (const std::string old : {"vocab.txt", "vocab.json"}) {
    const ScratchFolder folder;
    check_error([&] { Tokenizer(folder / ""); }, "tokenizer.json: No such file");
    write_file(folder / old, "{}");
    if (old == "vocab.json") {
      check_error([&] { Tokenizer(folder / ""); }, old + ": this format is not read");
      check_error([&] { Tokenizer(folder / old); }, "save_pretrained");
    }
    write_file(folder / "tokenizer.json", file_of("bert").dump().substr(0, 500));
    check_error([&] { Tokenizer(folder / old); }, "name the folder");
    check_error([&] { Tokenizer(folder / ""); }, "tokenizer.json: not valid JSON");
  }
}

}  // namespace
}  // namespace tokenizer_test
