// The trainers take a folder's tokenizer and sentence files as transformers and
// sentence-transformers do. tests/real/check_sentence_folders.py asks those two.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <filesystem>
#include <string>
#include <utility>

#include "examples/text_workspace.hpp"

namespace text_folder_test {
namespace {

using namespace retape::testing;
using nlohmann::json;

/// `tiny` has weights, and each run gets an output folder of its own.
struct TextFolder : TextWorkspace {
  TextFolder() {
    train(classify + "--max-steps 3");
    std::filesystem::remove_all(folder / "tiny");
    keep_export("tiny");
  }

  void set(const std::string& name, const json& keys) const {
    const bool exists = std::filesystem::exists(folder / ("tiny/" + name));
    json file = exists ? json_in("tiny/" + name) : json::object();
    file.update(keys);
    write("tiny/" + name, file.dump());
  }

  Run fresh(const std::string& flags) const {
    std::filesystem::remove_all(folder / "out");
    return run(model + flags);
  }

  /// The loss of one row, whose `texts` are one or two columns.
  double loss(const std::string& texts, const std::string& flags = "") const {
    const bool pair = texts.find(',') != std::string::npos;
    const bool scored = flags.find("siamese") != std::string::npos;
    write("row.csv",
          (pair ? "text1,text2,label\n" : "text,label\n") + texts + (scored ? ",0\n" : ",pets\n"));
    return fresh("--val-data row.csv " + flags)["val_loss"].at(0);
  }

  /// Makes the export of a step that changes no weight the new `tiny`.
  void export_again(const std::string& task) const {
    fresh(task + "--lr 0 --max-steps 1");
    std::filesystem::remove_all(folder / "tiny");
    keep_export("tiny");
  }

  void check_named(const std::string& flags, const std::string& message) const {
    std::filesystem::remove_all(folder / "out");
    check_refused(flags, message);
  }

  static inline const std::string settings = "tokenizer_config.json";
  static inline const std::string sentences = "--task siamese ";
};

TEST_CASE_FIXTURE(TextFolder, "tokenizer_config.json wins, and the export's files agree") {
  const double unknown = loss("[UNK] cat");
  REQUIRE(loss("The cat") != unknown);
  set(settings, {{"do_lower_case", false}});
  CHECK(loss("The cat") == unknown);  // the vocabulary has no capitals
  export_again(classify);
  CHECK(json_in("tiny/" + settings)["do_lower_case"] == false);
  CHECK(json_in("tiny/tokenizer.json")["normalizer"]["lowercase"] == false);
  CHECK(loss("The cat") == unknown);
}

TEST_CASE_FIXTURE(TextFolder, "truncation_side is followed and exported") {
  const double end = loss("card film");
  set(settings, {{"truncation_side", "left"}});
  export_again(classify);
  CHECK(loss("cat sat card film", "--max-length 4") == end);
}

TEST_CASE_FIXTURE(TextFolder,
                  "siamese lowers the case if the sentence model does, and exports it") {
  set(settings, {{"do_lower_case", false}});
  const double lower = loss("the cat,card", sentences);
  REQUIRE(loss("The CAT,Card", sentences) != lower);
  set("sentence_bert_config.json", {{"do_lower_case", true}});
  CHECK(loss("The CAT,Card", sentences) == lower);
  export_again(siamese);
  CHECK(json_in("tiny/sentence_bert_config.json")["do_lower_case"] == true);
  // The tokenizer's own files lower the case too, as transformers reads no others.
  std::filesystem::remove(folder / "tiny/sentence_bert_config.json");
  CHECK(loss("The CAT,Card", sentences) == lower);
}

TEST_CASE_FIXTURE(TextFolder, "siamese follows the default prompt and max_seq_length") {
  const double prompted = loss("the cat sat mat,the card", sentences);
  set(settings, {{"model_max_length", 4}});
  set("sentence_bert_config.json", {{"max_seq_length", 6}});
  set("config_sentence_transformers.json",
      {{"prompts", {{"mine", "the "}}}, {"default_prompt_name", "mine"}});
  CHECK(loss("cat sat mat film,card", sentences) == prompted);
  export_again(siamese);
  CHECK(loss("cat sat mat film,card", sentences) == prompted);
  set("1_Pooling/config.json", {{"include_prompt", false}});
  check_named(siamese, "include_prompt");
}

TEST_CASE_FIXTURE(TextFolder, "siamese finds its pooling where modules.json says") {
  const double first_token = loss("the cat,card", sentences + "--pooling cls");
  write("tiny/modules.json", R"([{"type": "sentence_transformers.models.Transformer", "path": ""},
    {"type": "sentence_transformers.models.Pooling", "path": "pool"}])");
  set("pool/config.json", {{"pooling_mode", "cls"}, {"pooling_mode_mean_tokens", true}});
  CHECK(loss("the cat,card", sentences) == first_token);
}

TEST_CASE_FIXTURE(TextFolder, "what retape cannot follow is refused by its key") {
  const struct {
    const char *file, *key;
    json value;
  } refusals[] = {
      {"tokenizer_config.json", "padding_side", "left"},
      {"tokenizer_config.json", "model_input_names", json::array({"input_ids"})},
      {"tokenizer_config.json", "tokenizer_class", "MPNetTokenizer"},
      {"sentence_bert_config.json", "tokenizer_args", {{"do_lower_case", false}}},
      {"sentence_bert_config.json", "transformer_task", "fill-mask"},
      {"sentence_roberta_config.json", "tokenizer_name_or_path", "other"},
      {"config_sentence_transformers.json", "truncate_dim", 8},
      {"config_sentence_transformers.json", "default_prompt_name", "none"},
  };
  const std::string usual = read_file(folder / ("tiny/" + settings));
  for (const auto& [file, key, value] : refusals) {
    set(file, {{key, value}});
    check_named(siamese, key);
    std::filesystem::remove(folder / (std::string("tiny/") + file));
    write("tiny/" + settings, usual);
  }
}

TEST_CASE_FIXTURE(TextFolder, "an earlier export opens with the keys that are now refused") {
  const double trained = loss("the cat,card", sentences);
  json keys = json_in("tiny/" + settings);
  keys.erase("exported_by");
  keys["padding_side"] = "left";
  write("tiny/" + settings, keys.dump());
  set("config_sentence_transformers.json", {{"truncate_dim", 8}});
  CHECK(loss("the cat,card", sentences) == trained);
  export_again(siamese);
  CHECK(loss("the cat,card", sentences) == trained);
}

TEST_CASE_FIXTURE(TextWorkspace, "pairs are refused at the start if type_vocab_size is 1") {
  json config = json_in("tiny/config.json");
  config["type_vocab_size"] = 1;
  write("tiny/config.json", config.dump());
  check_refused("--train-data train-pairs.csv", "type_vocab_size is 1");
  write("tiny/tokenizer_config.json", R"({"model_input_names": ["input_ids", "attention_mask"]})");
  train("--train-data train-pairs.csv --max-steps 1");
  CHECK(json_in("out/model/tokenizer_config.json")["model_input_names"].size() == 2);
}

TEST_CASE_FIXTURE(TextWorkspace,
                  "a special token that the model lacks is refused once it is used") {
  json config = json_in("tiny/config.json");
  config["vocab_size"] = 300;
  write("tiny/config.json", config.dump());
  write("tiny/tokenizer_config.json", R"({"mask_token": "<new>"})");
  check_refused(mlm, "mask_token: the token <new> has the id 300");
  write("new.csv", "text,label\n<new>,a\ncat,b\n");
  check_refused("--train-data new.csv", "the token <new> has the id 300");
  train(classify + "--max-steps 1");
}

}  // namespace
}  // namespace text_folder_test
