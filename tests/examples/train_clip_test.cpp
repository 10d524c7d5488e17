#include <doctest/doctest.h>

#include <cmath>
#include <string>

#include <retape/io/safetensors.hpp>
#include <retape/retape.hpp>

#include "examples/caption_workspace.hpp"

namespace {

using namespace retape;
using namespace retape::testing;

TEST_CASE_FIXTURE(ClipWorkspace, "train_clip learns to match, and its export evaluates the same") {
  const std::string zero_shot =
      "--class-names names.txt --prompt '<|endoftext|>the {}' --prompt '<|endoftext|>{}' ";
  const Run result = train(zero_shot + "--batch-size 13 --epochs 15 --lr 0.003");
  CHECK(result["val_accuracy"].back() == 1);
  CHECK(result["val_image_to_text_r1"].back() == 1);
  CHECK(result["val_text_to_image_r1"].back() == 1);
  // Three pairs share each caption, and nothing can tell them apart.
  CHECK(result["val_loss"].back() == doctest::Approx(std::log(3.0)).epsilon(0.05));

  const Run again =
      evaluate("--model out/model --output out --val-data val.tar --batch-size 2 " + zero_shot);
  CHECK(again["val_loss"][0] == doctest::Approx(result["val_loss"].back()));
  write("new/a.png", picture(1));
  write("new/b.png", "not an image");
  const auto labelled = predict("--model out/model --output out --predict new " + zero_shot);
  CHECK(labelled.at(0)["label"] == "card");
  CHECK(labelled.at(1).contains("error"));
  CHECK(predict("--model out/model --output out --predict new/a.png").at(0)["embedding"].size() ==
        8);
  write("names.txt", "card\ncat\nfilm\n");
  CHECK(evaluate("--model out/model --output out --val-data val.tar " +
                 zero_shot)["val_accuracy"][0] == doctest::Approx(1.0 / 3));
  CHECK(train("--model out/model --image-size 12 --max-steps 1")["loss"][0] < 3);
  CHECK(json_in("out/model/config.json")["vision_config"]["image_size"] == 12);
}

TEST_CASE_FIXTURE(ClipWorkspace, "the validation loss is the training loss of one whole batch") {
  const Run result = train("--val-data train.tar --batch-size 26 --lr 0 --no-augment");
  check_close(result["val_loss"], result["loss"], 1e-5);
  const Run cut = train("--max-length 3");
  check_close(evaluate("--model out/model --output out --val-data val.tar")["val_loss"],
              cut["val_loss"]);
}

// An epoch's last step has two pairs, so a third rank is idle in it; and there is one shard.
TEST_CASE_FIXTURE(ClipWorkspace, "chunks, accumulation, ranks and a budget give one batch's run") {
  const std::string flags =
      "--epochs 2 --optimizer sgd --lr 0.01 --shuffle-buffer 7 --lock-image "
      "--lock-image-unlocked-groups 2 ";
  const Run whole = train(flags + "--batch-size 12");
  const Run chunked = train(flags + "--batch-size 12 --chunk-size 2");
  check_same_run(chunked, whole, 1e-4);
  CHECK(chunked["peak_activation_bytes"][0] < 0.4 * whole["peak_activation_bytes"][0]);
  check_same_run(train(flags + "--batch-size 4 --accum-steps 3"), whole, 1e-4);
  launcher = mpirun(2);
  check_same_run(train(flags + "--batch-size 6 --memory-budget 48KiB"), whole, 1e-4);
  launcher = mpirun(3);
  const Run spread =
      train(flags + "--batch-size 4 --chunk-size 3 --local-loss --grad-checkpointing");
  check_same_run(spread, whole, 1e-4);
  CHECK(spread["val_text_to_image_r5"] == whole["val_text_to_image_r5"]);
}

TEST_CASE_FIXTURE(ClipWorkspace, "a stream of shards resumes bit for bit in a later epoch") {
  for (int shard = 0; shard < 3; ++shard)
    write("s0" + std::to_string(shard) + ".tar", tar_bytes(samples(9 * shard, 9)));
  const std::string flags =
      "--train-data 's{00..02}.tar' --batch-size 4 --epochs 2 --shuffle-buffer 5 --save-every 10 "
      "--precision bf16 ";
  const Run whole = train(flags);
  const std::string weights = read_file(folder / "out/model/model.safetensors");
  CHECK(train(flags + "--workers 0 --resume out/checkpoints/step-00000010")["loss"] ==
        whole["loss"]);
  CHECK((read_file(folder / "out/model/model.safetensors") == weights));
}

TEST_CASE_FIXTURE(ClipWorkspace,
                  "the logit scale is clamped after each step, also beside adapters") {
  nlohmann::json config = json_in("tiny/config.json");
  config["logit_scale_init_value"] = 6;
  write("tiny/config.json", config.dump());
  train("--max-steps 1 --lora-rank 2");
  const io::Safetensors file(folder / "out/model/model.safetensors");
  CHECK(file.read<float>("logit_scale").item() == doctest::Approx(std::log(100.0)));
}

TEST_CASE_FIXTURE(ClipWorkspace, "bad shards and samples are counted or named, and no rank hangs") {
  TarMembers members = samples(0, 8);
  members.erase(members.begin() + 4);
  write("train.tar", tar_bytes(members));
  launcher = mpirun(2);
  const Run result = train("--batch-size 2");
  check_contains(result.out, "7 for training");
  check_contains(result.out, "1 without a caption (.txt), such as train.tar: 1\n");

  const auto check_job_fails = [&](const std::string& message) {
    const ProgramResult job = launch(usual + "--batch-size 2 --no-shuffle");
    CHECK(job.status == 1);
    CHECK(occurrences(job.err, "train_clip: ") == 1);
    check_contains(job.err, message);
  };
  members[8].second.resize(60);
  write("train.tar", tar_bytes(members));
  check_job_fails("rank 1: decode_image: train.tar: 3");
  write("train.tar", tar_bytes(members).substr(0, 4096));
  check_job_fails("train.tar: damaged at or after 1.png");
}

TEST_CASE_FIXTURE(ClipWorkspace, "train_clip names the flag or file at fault") {
  check_fails(usual + "--lock-image-unlocked-groups 1", "requires --lock-image");
  check_fails(usual + "--lock-image --lock-image-unlocked-groups 5", "the tower has 4 groups");
  check_fails(usual + "--class-names names.txt --prompt x", "'x' has no {}");
  check_fails(usual + "--image-size 8x12", "takes squares");
  check_fails(usual + "--train-data tiny", "name the shards");
  check_fails(usual + "--train-data a.tar b.tar", "needs quotes");
  check_fails(usual + "--batch-size 1", "a step needs two pairs");
  check_fails(usual + "--lock-image --lock-image-unlocked-groups 1 --lora-rank 2",
              "only adapters train");
  check_fails(usual + "--model clip-mnist", "has no tokenizer");
  check_fails(usual + "--tokenizer " RETAPE_FIXTURES "/tokenizers/roberta",
              "its end token has the id 2");
  write("names.txt", "cat\ncard\n");
  check_fails(usual + "--class-names names.txt", "val.tar: 32: its class is '2'");
  write("train.tar", tar_bytes({{"a.png", picture(0)}}));
  check_fails(usual, "train.tar: it has no image with a caption");
}

}  // namespace
