// The trainers read a model's folder, and write one, as transformers means it.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <string>

#include "examples/caption_workspace.hpp"
#include "examples/text_workspace.hpp"

namespace model_folder_test {

using namespace retape::testing;

TEST_CASE_FIXTURE(TextWorkspace, "a trainer refuses a model with a PEFT adapter") {
  train(classify + "--max-steps 1");
  keep_export("adapted");
  write("adapted/adapter_config.json", R"({"peft_type": "LORA"})");
  const ProgramResult result = launch("--model adapted --val-data val.csv");
  CHECK(result.status == 1);
  check_contains(result.err, "adapter_config.json");
}

TEST_CASE_FIXTURE(TextWorkspace, "an export that pools by the pooler does not pass for the mean") {
  train(siamese + "--max-steps 1 --pooling pooler", "will refuse to load the export");
  CHECK(json_in("out/model/modules.json")[1]["path"] == "1_Pooling");
  CHECK(json_in("out/model/1_Pooling/config.json")["pooling_mode"] == "pooler");
}

TEST_CASE_FIXTURE(Blip2Workspace, "a BLIP-2 export's placeholder is the one its tokenizer gives") {
  nlohmann::json config = json_in("tiny/config.json");
  config["text_config"]["vocab_size"] = 410;
  config["image_token_index"] = 409;
  write("tiny/config.json", config.dump());
  train("--max-steps 1");
  // transformers' processor adds <image> after the tokenizer's own 400 tokens.
  CHECK(json_in("out/model/config.json")["image_token_index"] == 400);
}

}  // namespace model_folder_test
