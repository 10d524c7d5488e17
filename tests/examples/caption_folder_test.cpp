// The tokenizers that train_clip and train_blip2 export give transformers the ids of training.
#include <doctest/doctest.h>

#include <filesystem>
#include <vector>

#include <retape/data/tokenizer.hpp>

#include "examples/caption_workspace.hpp"

namespace caption_folder_test {
namespace {

using namespace retape::testing;
using retape::Index;
using retape::data::Tokenizer;

TEST_CASE_FIXTURE(Blip2Workspace, "BLIP-2's exported tokenizer adds only the model's start token") {
  std::vector<Index> prompt =
      Tokenizer(folder / "tiny").encode("the cat", {.add_special_tokens = false}).ids;
  train("--max-steps 1");
  prompt.insert(prompt.begin(),
                json_in("out/model/config.json")["text_config"]["bos_token_id"].get<Index>());
  CHECK(Tokenizer(folder / "out/model").encode("the cat").ids == prompt);
}

TEST_CASE_FIXTURE(ClipWorkspace, "another model's tokenizer keeps its class in CLIP's export") {
  write("words/tokenizer.json", read_file(RETAPE_FIXTURES "/tokenizers/bert/tokenizer.json"));
  write("words/tokenizer_config.json", R"({"do_lower_case": false})");
  write("words/config.json", R"({"model_type": "bert"})");
  train("--max-steps 1 --tokenizer words");
  CHECK(json_in("out/model/tokenizer_config.json")["tokenizer_class"] == "BertTokenizer");
  CHECK(Tokenizer(folder / "out/model").encode("The").ids == std::vector<Index>{2, 1, 3});
}

}  // namespace
}  // namespace caption_folder_test
