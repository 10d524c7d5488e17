// What the recorded folders cannot show about a tokenizer that has only a vocab.txt.
#include <doctest/doctest.h>

#include <map>
#include <string>
#include <vector>

#include <retape/data/tokenizer.hpp>
#include <retape/data/tokenizer_files.hpp>

#include "support/files.hpp"

namespace vocab_txt_test {
namespace {

using doctest::Contains;
using retape::data::Tokenizer;
using retape::testing::ScratchFolder;
using retape::testing::write_file;
using Ids = std::vector<retape::Index>;

const std::string special_tokens = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\n";

TEST_CASE("vocab.txt: with no class named it is BERT's, and its export has both files") {
  const ScratchFolder folder;
  const std::string vocab = special_tokens + "cat\nCat\n##s\n";
  write_file(folder / "vocab.txt", vocab);
  CHECK(Tokenizer(folder / "").encode("Cats").ids == Ids{2, 5, 7, 3});
  write_file(folder / "tokenizer_config.json", R"({"do_lower_case": false, "max_len": 9})");
  CHECK(Tokenizer(folder / "vocab.txt").encode("Cats").ids == Ids{2, 6, 7, 3});

  const retape::data::TokenizerFiles files(folder / "");
  CHECK(files.max_length(512) == 9);
  CHECK(files.gives("token_type_ids"));
  const std::map<std::string, std::string> exported = files.exported();
  CHECK(exported.at("vocab.txt") == vocab);
  write_file(folder / "alone.json", exported.at("tokenizer.json"));
  CHECK(Tokenizer(folder / "alone.json").encode("Cats").ids == Ids{2, 6, 7, 3});
}

TEST_CASE("vocab.txt: a token that is listed twice has its last id") {
  const ScratchFolder folder;
  write_file(folder / "vocab.txt", special_tokens + "cat\ndog\ncat\n");
  const Tokenizer tokenizer(folder / "");
  CHECK(tokenizer.encode("cat dog").ids == Ids{2, 7, 6, 3});
  CHECK(tokenizer.vocab_size() == 8);
}

TEST_CASE("vocab.txt: a damaged file is refused with its line") {
  const auto load = [](const std::string& bytes) {
    const ScratchFolder folder;
    write_file(folder / "vocab.txt", bytes);
    return Tokenizer(folder / "");
  };
  CHECK_THROWS_WITH(load(""), Contains("vocab.txt: the file is empty"));
  CHECK_THROWS_WITH(load(special_tokens + "caf\xE9\n"), Contains("line 6: it is not valid UTF-8"));
  CHECK_THROWS_WITH(load(special_tokens + std::string(5000, 'a')), Contains("line 6: its 5000"));
}

}  // namespace
}  // namespace vocab_txt_test
