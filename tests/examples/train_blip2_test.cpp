#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <string>
#include <vector>

#include <retape/io/safetensors.hpp>
#include <retape/retape.hpp>

#include "examples/caption_workspace.hpp"

namespace {

using namespace retape;
using namespace retape::testing;

TEST_CASE_FIXTURE(Blip2Workspace,
                  "train_blip2 learns captions through a decoder that stays as it was") {
  // The decoder first learns the three captions without the images' help.
  train(
      "--train-decoder --freeze 'language_projection.*' --freeze 'q*' --freeze 'vision*' "
      "--batch-size 13 --epochs 15 --lr 0.01 --max-length 6");
  std::filesystem::rename(folder / "out/model", folder / "start");
  const Run result = train("--model start --batch-size 13 --epochs 30 --lr 0.003 --precision fp16");
  // A third of the tokens is one of three words, unless the image tells.
  CHECK(result["val_loss"].back() < 0.6 * std::log(3.0) / 3);
  CHECK(result["val_distinct_captions"].back() == doctest::Approx(1.0 / 3));
  const nlohmann::json captions = json_in("out/captions.json");
  REQUIRE(captions.size() == 9);
  for (int k = 0; k < 9; ++k) {
    CHECK(captions[k] == nlohmann::json{{"image_id", std::to_string(30 + k)},
                                        {"caption", "the " + words.at(k % 3)}});
  }

  write("new/a.png", picture(32));
  CHECK(predict("--model out/model --output out --predict new").at(0) ==
        nlohmann::json{{"image", "new/a.png"}, {"caption", "the film"}});

  const io::Safetensors before(folder / "start/model.safetensors");
  const io::Safetensors after(folder / "out/model/model.safetensors");
  for (const auto& [name, tensor] : before.tensors()) {
    INFO(std::string(name));
    if (name.ends_with("key.bias")) continue;  // its gradient is zero
    CHECK(std::ranges::equal(tensor.bytes, after.tensors().at(name).bytes) ==
          name.starts_with("language_model."));
  }
  CHECK(json_in("out/model/processor_config.json")["num_query_tokens"] == 2);
}

TEST_CASE_FIXTURE(Blip2Workspace,
                  "COCO's captions train alike on any ranks, and each image gets one") {
  nlohmann::json coco;
  for (int k = 0; k < 5; ++k) {
    write("val2017/" + std::to_string(k) + ".png", picture(k));
    coco["images"].push_back({{"id", k}, {"file_name", std::to_string(k) + ".png"}});
    for (int more = 0; more < k; ++more) {
      coco["annotations"].push_back(
          {{"image_id", k}, {"caption", more == 2 ? "the best\nfilm seen" : words.at(k % 3)}});
    }
  }
  write("annotations/captions_val2017.json", coco.dump());
  const std::string flags =
      "--train-data annotations/captions_val2017.json --val-data annotations/captions_val2017.json "
      "--prompt 'the ' --epochs 2 --optimizer sgd --lr 0.02 ";
  const Run alone = train(flags + "--batch-size 9");
  check_contains(alone.out, "1 without a caption");
  const nlohmann::json captions = json_in("out/captions.json");
  CHECK(captions.size() == 4);
  CHECK(captions[3]["image_id"] == 4);
  launcher = mpirun(3);
  check_same_run(train(flags + "--batch-size 3 --grad-checkpointing --memory-budget 128KiB"), alone,
                 1e-4);
  CHECK(json_in("out/captions.json") == captions);
  launcher = "";  // the export knows its prompt
  const Run again =
      evaluate("--model out/model --output out --val-data annotations/captions_val2017.json");
  CHECK(again["val_loss"][0] == doctest::Approx(alone["val_loss"].back()).epsilon(1e-4));
}

TEST_CASE_FIXTURE(Blip2Workspace,
                  "adapters reach a decoder that trains, and a full vocabulary is warned of") {
  const std::string flags = "--max-steps 1 --lora-rank 2 ";
  CHECK(train(flags + "--train-decoder")["grad_norm"][0] > train(flags)["grad_norm"][0]);
  nlohmann::json config = json_in("tiny/config.json");
  config["text_config"]["vocab_size"] = json_in("out/model/config.json")["image_token_index"];
  write("tiny/config.json", config.dump());
  train(flags, "no spare token for <image>");
}

TEST_CASE_FIXTURE(Blip2Workspace,
                  "--language-model brings an OPT's weights and tokenizer to a preset") {
  train("--max-steps 1");
  const io::Safetensors whole(folder / "out/model/model.safetensors");
  std::vector<io::NamedTensor> decoder;
  for (const auto& [name, tensor] : whole.tensors()) {
    if (name.starts_with("language_model."))
      decoder.emplace_back(name.substr(15), whole.read<float>(name));
  }
  io::save_safetensors(folder / "tiny/model.safetensors", decoder);
  write("tiny/config.json", json_in("out/model/config.json")["text_config"].dump());
  check_fails(usual + "--model out/model --language-model tiny", "has a language model of its own");
  check_fails(usual + "--model blip2-tiny --language-model tiny --max-length 8",
              "has positions for 7 tokens");

  const std::string name = "language_model.model.decoder.layers.1.fc1.weight";
  const std::vector<float> weight = whole.read<float>(name).to_vector();
  check_contains(
      train("--model blip2-tiny --language-model tiny --max-steps 1 --seed 1 --precision bf16").out,
      "frozen, from tiny");
  CHECK(io::Safetensors(folder / "out/model/model.safetensors").read<float>(name).to_vector() ==
        weight);
}

}  // namespace
