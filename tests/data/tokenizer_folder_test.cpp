// A tokenizer's folder means what it means to transformers.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

#include <retape/data/tokenizer.hpp>
#include <retape/data/tokenizer_files.hpp>

#include "support/files.hpp"

namespace tokenizer_folder_test {
namespace {

using nlohmann::json;
using retape::Index;
using retape::data::Tokenizer;
using retape::testing::read_file;
using retape::testing::ScratchFolder;
using retape::testing::write_file;
using Ids = std::vector<Index>;

/// A fixture's tokenizer.json, and the files that a test puts beside it.
struct EditedFolder {
  explicit EditedFolder(const std::string& fixture = "bert") {
    write_file(folder / "tokenizer.json",
               read_file(RETAPE_FIXTURES "/tokenizers/" + fixture + "/tokenizer.json"));
  }

  /// Sets keys of files. "DROP" removes a key, or a whole file. Any other string is a file's text.
  void edit(const json& files) const {
    for (const auto& [name, keys] : files.items()) {
      const std::string path = folder / name;
      if (keys.is_string()) {
        std::filesystem::remove(path);
        if (keys != "DROP") write_file(path, keys.get<std::string>());
        continue;
      }
      json file = std::filesystem::exists(path) ? json::parse(read_file(path)) : json::object();
      for (const auto& [key, value] : keys.items()) {
        file[key] = value;
        if (value == "DROP") file.erase(key);
      }
      write_file(path, file.dump());
    }
  }

  Tokenizer load() const { return Tokenizer(folder / ""); }

  std::string refusal() const try {
    load();
    return "nothing was refused";
  } catch (const retape::Error& error) {
    return error.what();
  }

  ScratchFolder folder;
};

void check_answers(const Tokenizer& tokenizer, const json& requests, const json& expected) {
  const Ids ids = tokenizer.encode(requests[0]["text"].get<std::string>()).ids;
  const auto pair = tokenizer.encode_pair(requests[1]["text"].get<std::string>(),
                                          requests[1]["pair"].get<std::string>(),
                                          {.max_length = requests[1]["max_length"].get<Index>()});
  json found{{"ids", ids},
             {"decoded", tokenizer.decode(ids)},
             {"pair_ids", pair.ids},
             {"type_ids", pair.type_ids},
             {"vocab_size", tokenizer.vocab_size()},
             {"pad_id", nullptr},
             {"bos_id", nullptr},
             {"eos_id", nullptr}};
  if (const auto id = tokenizer.bos_id()) found["bos_id"] = *id;
  if (const auto id = tokenizer.eos_id()) found["eos_id"] = *id;
  // Where transformers has no padding token, retape looks for one by its usual names.
  if (!expected["pad_id"].is_null()) found["pad_id"] = tokenizer.pad_id().value_or(-1);
  CHECK(found == expected);
}

/// Checks a file of recorded folders, and returns their number. With `exports`, the export of each
/// folder must give the same ids.
int check_folders(const std::string& name, bool exports) {
  std::ifstream lines(RETAPE_FIXTURES "/tokenizers/" + name);
  json kind;
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    const json entry = json::parse(line);
    if (entry.contains("kind")) {
      kind = entry;
      continue;
    }
    INFO(kind["kind"].dump(), ' ', entry["edit"].dump());
    const EditedFolder folder(kind["fixture"]);
    folder.edit(kind["files"]);
    folder.edit(entry["edit"]);
    if (entry.contains("refused")) {
      const std::string message = folder.refusal();
      CAPTURE(message);
      CHECK(message.find(entry["refused"].get<std::string>()) != std::string::npos);
      continue;
    }
    json expected = kind["answers"];
    expected.update(entry["answers"]);
    CHECK_NOTHROW(check_answers(folder.load(), kind["requests"], expected));
    if (!exports) continue;
    const ScratchFolder exported;
    for (const auto& [file, bytes] : retape::data::TokenizerFiles(folder.folder / "").exported()) {
      write_file(exported / file, bytes);
    }
    const std::string text = kind["requests"][0]["text"];
    CHECK(Tokenizer(exported / "tokenizer.json").encode(text).ids == expected["ids"].get<Ids>());
  }
  return count;
}

TEST_CASE("tokenizer folder: edited settings give transformers' ids, or a refusal by the key") {
  CHECK(check_folders("folders.jsonl", false) > 600);
}

TEST_CASE("tokenizer folder: XLM-RoBERTa's class and its export give transformers' ids") {
  CHECK(check_folders("unigram_folders.jsonl", true) > 60);
}

TEST_CASE("tokenizer folder: a vocab.txt and its export give transformers' ids") {
  CHECK(check_folders("vocab_txt_folders.jsonl", true) > 60);
}

TEST_CASE_FIXTURE(EditedFolder, "tokenizer folder: only a file of another name is read alone") {
  const Ids lowered = load().encode("The").ids;
  edit(json::parse(R"({"tokenizer_config.json":
    {"tokenizer_class": "BertTokenizer", "do_lower_case": false}})"));
  CHECK(Tokenizer(folder / "tokenizer.json").encode("The").ids == Ids{2, 1, 3});
  std::filesystem::copy(folder / "tokenizer.json", folder / "other.json");
  CHECK(Tokenizer(folder / "other.json").encode("The").ids == lowered);
}

TEST_CASE("tokenizer folder: an earlier export opens as it was trained, whatever its settings") {
  for (const char* settings :
       {R"({"tokenizer_class": "MPNetTokenizer", "pad_token": "<pad>"})", "{}",
        R"({"tokenizer_class": "PreTrainedTokenizerFast", "pad_token": "a"})",
        R"({"tokenizer_class": "GPT2Tokenizer"})"}) {
    INFO(std::string(settings));
    const EditedFolder earlier("roberta");
    const Ids trained = earlier.load().encode("a cat").ids;
    earlier.edit({{"tokenizer_config.json", json::parse(settings)}});
    earlier.edit(json::parse(R"({"tokenizer_config.json": {"model_max_length": 32},
      "config.json": {"model_type": "bert", "dtype": "float32", "torch_dtype": "float32"}})"));
    CHECK(earlier.load().encode("a cat").ids == trained);
    CHECK(earlier.load().vocab_size() == 400);

    earlier.edit(json::parse(R"({"tokenizer_config.json":
      {"exported_by": "retape", "tokenizer_class": "MPNetTokenizer"}})"));
    CHECK(earlier.refusal().find("tokenizer_class") != std::string::npos);
  }
}

TEST_CASE("TokenizerFiles exports the tokenizer that it gives, with its changes") {
  const EditedFolder source;
  source.edit({{"tokenizer_config.json", {{"model_max_length", 1e30}, {"bos_token", "<new>"}}}});
  write_file(source.folder / "vocab.txt", "kept\n");
  retape::data::TokenizerFiles files(source.folder / "");
  const retape::data::TokenizerFiles unchanged = files;
  const Index start = files.tokenizer().token_to_id("<new>").value();
  CHECK(files.max_length(77) == 77);
  CHECK(files.is_new_token(start));
  CHECK(!files.is_new_token(0));
  CHECK(files.source_of(start).ends_with("tokenizer_config.json: bos_token"));
  CHECK(files.source_of(0).ends_with("tokenizer.json"));
  CHECK(files.normalizers().size() == 1);

  Ids expected = files.tokenizer().encode("a b", {.add_special_tokens = false}).ids;
  expected.insert(expected.begin(), start);
  files.start_texts_with(start);
  CHECK(files.tokenizer().encode("a b").ids == expected);
  CHECK(unchanged.tokenizer().encode("a b").ids == source.load().encode("a b").ids);
  CHECK_THROWS_WITH(files.start_texts_with(1 << 20), doctest::Contains("no token has the id"));

  const ScratchFolder exported;
  for (const auto& [name, bytes] : files.exported({.model_max_length = 9})) {
    write_file(exported / name, bytes);
  }
  const retape::data::TokenizerFiles reloaded(exported / "");
  CHECK(reloaded.tokenizer().encode("a b").ids == expected);
  CHECK(reloaded.max_length(77) == 9);
  CHECK(!reloaded.gives("token_type_ids"));
  CHECK(read_file(exported / "vocab.txt") == "kept\n");
  CHECK(!retape::data::is_earlier_export(exported / ""));

  reloaded.require_right_padding(true);
  source.edit({{"tokenizer_config.json", {{"padding_side", "left"}}}});
  CHECK_THROWS_WITH(retape::data::TokenizerFiles(source.folder / "").require_right_padding(false),
                    doctest::Contains("set padding_side"));
}

TEST_CASE("TokenizerFiles knows what the classes of decoders do by themselves") {
  const EditedFolder llama("llama");
  llama.edit({{"tokenizer_config.json", {{"tokenizer_class", "LlamaTokenizer"}}}});
  CHECK_THROWS_WITH(retape::data::TokenizerFiles(llama.folder / "").require_right_padding(false),
                    doctest::Contains("set padding_side"));
  retape::data::TokenizerFiles changed(llama.folder / "");
  changed.set_section("decoder", nullptr);
  CHECK_THROWS_WITH(changed.require_right_padding(false), doctest::Contains("set padding_side"));
  llama.edit({{"tokenizer_config.json", {{"padding_side", "right"}}}});
  CHECK_NOTHROW(retape::data::TokenizerFiles(llama.folder / "").require_right_padding(false));

  const EditedFolder qwen("roberta");
  qwen.edit({{"config.json", {{"model_type", "qwen2"}}}});
  retape::data::TokenizerFiles files(qwen.folder / "");
  CHECK_THROWS_WITH(files.set_section("normalizer", {{"type", "Lowercase"}}),
                    doctest::Contains("model_type: transformers would undo a change"));
  files.start_texts_with(0);
  CHECK(files.tokenizer().encode("").ids == Ids{0});
}

}  // namespace
}  // namespace tokenizer_folder_test
