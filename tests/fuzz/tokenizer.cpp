// The input is a tokenizer.json, a zero byte and a text.
#include <nlohmann/json.hpp>

#include <fstream>

#include <retape/data/tokenizer.hpp>
#include <retape/data/tokenizer/utf8.hpp>

#include "fuzz/target.hpp"

namespace {

using nlohmann::json;
using retape::Index;

/// Loading takes most of a run's time, so a seed keeps few tokens besides the special ones.
void shrink_model(json& file) {
  json& model = file["model"];
  if (model["vocab"].size() < 50) return;
  json vocab;
  for (const auto& [token, id] : model["vocab"].items()) {
    if (id < 5) vocab[token] = id;
  }
  for (const char* token : {"a", "c", "t", "at", "cat", "##t", "##at", "t</w>", "\u0120"}) {
    vocab.emplace(token, vocab.size());
  }
  for (auto next_id = vocab.size(); json & added : file["added_tokens"]) {
    const std::string content = added["content"];
    added["id"] = vocab.contains(content) ? vocab[content] : json(next_id++);
  }
  model["vocab"] = vocab;
  if (model.contains("merges")) model["merges"] = json::parse(R"(["a t", ["c", "at"]])");
}

}  // namespace

std::vector<std::string> fuzz::seeds() {
  const std::string folder = RETAPE_FIXTURES "/tokenizers/";
  const std::string text = "The cat's  at-a <mask> [MASK] \u0130\uFDFA\u65E5 e\u0301\u0316 12.\n";
  std::vector<std::string> all;
  std::ifstream lines(folder + "cases.jsonl");
  for (std::string line; std::getline(lines, line);) {
    const json entry = json::parse(line);
    if (!entry.contains("folder")) continue;
    json file = json::parse(std::ifstream(folder + entry.value("folder", "") + "/tokenizer.json"));
    file.update(entry["sections"]);
    shrink_model(file);
    all.push_back(file.dump() + '\0' + text);
  }
  return all;
}

void fuzz::run(std::string_view input) {
  const auto [file, text] = split(input);
  const retape::data::Tokenizer tokenizer(scratch_file("tokenizer.json", file));
  const auto [ids, type_ids, truncated] = tokenizer.encode(text);
  expect(ids.size() == type_ids.size() && truncated == 0, "a type for each id");
  for (const Index id : ids) expect(id >= 0 && id < tokenizer.vocab_size(), "ids in range");

  const Index room = tokenizer.num_special_tokens(true) + std::ssize(text) % 8;
  const auto pair = tokenizer.encode_pair("a cat", text, {.max_length = room});
  expect(std::ssize(pair.ids) <= room, "no more ids than max_length");

  // Bytes of the text serve as ids that no encoding gives.
  const std::vector<Index> any_ids(text.begin(), text.end());
  for (const std::string& decoded : {tokenizer.decode(ids), tokenizer.decode(pair.ids, false)}) {
    expect(retape::detail::tokenizing::valid_bytes(decoded) == decoded.size(), "UTF-8");
  }
  tokenizer.decode(any_ids);
}
