// train_vit in one process.
#include <doctest/doctest.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <string>
#include <vector>

#include "examples/workspace.hpp"

namespace {

namespace rt = retape;
using namespace rt::testing;

TEST_CASE_FIXTURE(Workspace, "train_vit learns in every precision") {
  const double fp32_norm = train("--max-steps 1")["grad_norm"].at(0);
  for (const std::string precision : {"fp32", "bf16", "fp16"}) {
    CAPTURE(precision);
    const Run result = train("--epochs 8 --precision " + precision);
    CHECK(result["loss"].at(0) == doctest::Approx(std::log(3)).epsilon(0.1));
    CHECK(result["val_loss"].at(7) < 0.2);
    CHECK(result["val_accuracy"].at(7) == 1);
    CHECK((result["grad_norm"].at(0) == fp32_norm) == (precision == "fp32"));
  }
}

TEST_CASE_FIXTURE(Workspace, "fp16 skips the steps that overflow, and reports unscaled gradients") {
  const std::string flags = "--max-steps 12 --batch-size 50 --no-shuffle ";
  const Run half = train(flags + "--precision fp16");
  const Numbers norms = half["grad_norm"];
  const auto first = std::ranges::find_if(norms, [](double x) { return !std::isnan(x); });
  REQUIRE(first != norms.end());
  check_close({*first}, {train(flags)["grad_norm"].at(0)}, 0.02);

  // One sample's gradient times the first scale, 65536, is beyond fp16.
  const Run single = train("--max-steps 1 --batch-size 1 --precision fp16");
  CHECK(std::isnan(single["grad_norm"].at(0)));
  CHECK(single["val_loss"] ==
        run(model + train_data + val_data +
            "--batch-size 1 --max-steps 1 --lr 0 --precision fp16")["val_loss"]);
}

TEST_CASE_FIXTURE(Workspace, "metrics.jsonl has a line per step and per evaluation") {
  const Run result = train("--epochs 2");
  // 50 samples make three full steps and a short one.
  CHECK(result["step"] == Numbers{1, 2, 3, 4, 4, 5, 6, 7, 8, 8});
  CHECK(result["val_samples"] == Numbers{21, 21});
  const auto keys = [&](int line) {
    std::string names;
    for (const auto& item : result.records.at(line).items()) names += item.key() + ' ';
    return names;
  };
  CHECK(keys(0) == "step loss lr grad_norm step_seconds loading_seconds peak_activation_bytes ");
  CHECK(keys(4) == "step val_samples val_loss val_accuracy ");
  CHECK(std::ranges::min(result["loading_seconds"]) > 0);
  CHECK(std::ranges::equal(result["loading_seconds"], result["step_seconds"], std::less()));
  CHECK(result["peak_activation_bytes"].at(3) < result["peak_activation_bytes"].at(2));
  CHECK(train("--lr 0.00012345678901234567")["lr"].at(0) == 0.00012345678901234567);
}

TEST_CASE_FIXTURE(Workspace, "--max-steps and --epochs: the first to run out ends the run") {
  CHECK(train()["loss"].size() == 4);
  CHECK(train("--max-steps 6")["step"] == Numbers{1, 2, 3, 4, 4, 5, 6, 6});
  CHECK(train("--max-steps 6 --epochs 1")["loss"].size() == 4);
  CHECK(train("--max-steps 2 --epochs 9")["loss"].size() == 2);
  CHECK(run(model + train_data)["step"] == Numbers{1, 2});
}

TEST_CASE_FIXTURE(Workspace, "--grad-checkpointing saves memory and changes no bit") {
  const Run plain = train("--threads 2");
  const Run checkpointed = train("--threads 2 --grad-checkpointing");
  for (const char* key : {"loss", "grad_norm", "val_loss"}) CHECK(checkpointed[key] == plain[key]);
  const char* peak = "peak_activation_bytes";
  CHECK(checkpointed[peak].at(0) < plain[peak].at(0));
  CHECK(train("--threads 2 --grad-checkpointing --no-grad-checkpointing")[peak] == plain[peak]);
}

TEST_CASE_FIXTURE(Workspace, "--memory-budget bounds every step and changes no bit") {
  const char* peak = "peak_activation_bytes";
  const Run plain = train("--epochs 2");
  REQUIRE(plain[peak].at(0) > 2 * 0.35 * 1048576);
  for (const std::string flags : {"0.35MiB", "'358.4 kib' --grad-checkpointing"}) {
    const Run budgeted = train("--epochs 2 --memory-budget " + flags);
    for (const char* key : {"loss", "grad_norm", "val_loss"}) CHECK(budgeted[key] == plain[key]);
    CHECK(std::ranges::max(budgeted[peak]) <= 0.35 * 1048576);
  }
  check_refused("--memory-budget 100kB", "MemoryBudget: the step needs");
  for (const std::string size : {"0", "-1GiB", "lots", "5 pints", "nan"}) {
    check_refused("--memory-budget='" + size + "'", "--memory-budget: must be a size");
  }
}

TEST_CASE_FIXTURE(Workspace, "--memory-report prints the tables and draws the step") {
  const Run result = train("--memory-budget 0.45MiB --memory-report m.svg");
  for (const char* part :
       {"of 460.8 KiB", "vit.encoder.layer.*.intermediate.dense", "recomputation costs"}) {
    check_contains(result.out, part);
  }
  check_contains(read_file(folder / "m.svg"), "<title>recompute ");
  check_contains(train("--memory-report m.svg").out, "recomputation costs 0%");
  check_refused("--memory-report no/m.svg", "--memory-report: cannot write no/m.svg");
}

TEST_CASE_FIXTURE(Workspace, "--accum-steps equals the large batch, also in an uneven last step") {
  const std::string sgd = "--optimizer sgd --lr 0.02 --epochs 2 ";
  const Run whole = train(sgd + "--batch-size 18");
  const Run split = train(sgd + "--batch-size 6 --accum-steps 3");  // ends with 6 + 6 + 2
  for (const char* key : {"loss", "grad_norm", "val_loss", "val_accuracy"}) {
    check_close(split[key], whole[key]);
  }
}

TEST_CASE_FIXTURE(Workspace, "--seed decides the run") {
  const Numbers losses = train("--seed 7")["loss"];
  CHECK(train("--seed 7 --no-augment")["loss"] == losses);
  CHECK(train("--seed 8")["loss"] != losses);
}

TEST_CASE_FIXTURE(Workspace, "each epoch sees every sample once, in a new order") {
  const auto epochs = [&](const std::string& flags) {
    const Numbers losses = train("--lr 0 --epochs 2 --batch-size 1 " + flags)["loss"];
    REQUIRE(losses.size() == 100);
    return std::array{Numbers(losses.begin(), losses.begin() + 50),
                      Numbers(losses.begin() + 50, losses.end())};
  };
  const auto ordered = epochs("--no-shuffle");
  const auto shuffled = epochs("");
  CHECK(ordered[0] == ordered[1]);
  CHECK(shuffled[0] != shuffled[1]);
  for (const Numbers& epoch : shuffled) {
    CHECK(epoch != ordered[0]);
    CHECK(std::ranges::is_permutation(epoch, ordered[0]));
  }
}

TEST_CASE_FIXTURE(Workspace, "--warmup and --schedule set each step's learning rate") {
  const auto rates = [&](const std::string& schedule) {
    return train("--lr 0.008 --max-steps 6 --warmup 2 --schedule " + schedule)["lr"];
  };
  check_close(rates("constant"), {0.004, 0.008, 0.008, 0.008, 0.008, 0.008});
  check_close(rates("linear"), {0.004, 0.008, 0.008, 0.006, 0.004, 0.002});
  check_close(rates("cosine"), {0.004, 0.008, 0.008, 0.0068284, 0.004, 0.0011716});
}

TEST_CASE_FIXTURE(Workspace, "--clip-grad-norm shortens the step, and the metric is from before") {
  const std::string sgd = "--optimizer sgd --max-steps 1 ";
  const Run halved = train(sgd + "--lr 0.05");
  const double norm = halved["grad_norm"].at(0);
  const Run clipped = train(sgd + "--lr 0.1 --clip-grad-norm " + std::to_string(norm / 2));
  check_close(clipped["grad_norm"], {norm});
  check_close(clipped["val_loss"], halved["val_loss"]);
}

TEST_CASE_FIXTURE(Workspace, "--momentum shows from the second update on") {
  const Numbers plain = train("--optimizer sgd --lr 0.02")["loss"];
  const Numbers heavy = train("--optimizer sgd --lr 0.02 --momentum 0.9")["loss"];
  check_close({heavy.at(1)}, {plain.at(1)}, 1e-6);
  CHECK(std::abs(heavy.at(2) - plain.at(2)) > 1e-3);
}

TEST_CASE_FIXTURE(Workspace, "--weight-decay spares biases and norms") {
  const std::string vectors_only =
      "--freeze 'vit.embeddings.*' '*.attention.*' '*.dense.weight' classifier.weight ";
  for (const std::string optimizer : {"--optimizer adamw ", "--optimizer sgd "}) {
    const auto loss = [&](const std::string& flags) { return train(optimizer + flags)["loss"]; };
    CHECK(loss("--weight-decay 10") != loss("--weight-decay 0"));
    CHECK(loss(vectors_only + "--weight-decay 10") == loss(vectors_only + "--weight-decay 0"));
  }
}

TEST_CASE_FIXTURE(Workspace, "--layer-decay multiplies the rate once per layer below the head") {
  const auto check_rate = [&](const std::string& frozen, double share) {
    CAPTURE(frozen);
    const std::string flags = "--optimizer sgd --freeze " + frozen + " --lr ";
    check_close(train(flags + "0.5 --layer-decay 0.5")["loss"],
                train(flags + std::to_string(0.5 * share))["loss"], 1e-6);
  };
  check_rate("'vit.e*'", 1);
  check_rate("'vit.em*' '*.0.*' '*.1.*' '*.2.*' 'vit.layernorm.*' 'classifier.*'", 0.5);
  check_rate("'vit.encoder.*' 'vit.layernorm.*' 'classifier.*'", 1.0 / 32);
}

TEST_CASE_FIXTURE(Workspace, "--freeze takes parameters out of training") {
  const Run head_only = train("--freeze 'vit.e*' --freeze 'vit.layernorm.*'");
  check_contains(head_only.out, " 195 trainable");  // three classes of 64 weights and a bias
  CHECK(head_only["grad_norm"].at(0) < train()["grad_norm"].at(0));
  check_refused("--freeze 'vit.*' 'bert.*'", "--freeze: 'bert.*' matches no parameter");
  check_refused("--freeze '*'", "nothing to train");
}

TEST_CASE_FIXTURE(Workspace, "pixels are standardised by the training set") {
  const Run original = train("--lr 0");
  write_images("train", {50, 14, 14}, 2, 40);
  const Run brighter_training = train("--lr 0");
  check_close(brighter_training["loss"], original["loss"]);
  CHECK(std::abs(brighter_training["val_loss"].at(0) - original["val_loss"].at(0)) > 1e-3);
  write_images("val", {21, 14, 14}, 2, 40);
  check_close(train("--lr 0")["val_loss"], original["val_loss"]);

  write_images("train", {50, 14, 14}, 0, 9);
  CHECK(std::isfinite(train("--max-steps 1")["loss"].at(0)));  // flat images have no deviation
}

TEST_CASE_FIXTURE(Workspace, "the size and the channels of the model's input come from the data") {
  write_images("train", {4, 16, 16, 3});
  check_contains(run(model + train_data + "--model vit-tiny").out, " 5487555 trainable");
  check_fails(model + train_data, "patches of 7 pixels do not tile images of 16");
  CHECK(run(model + train_data + "--patch-size 4")["loss"].size() == 1);
  check_contains(train("--patch-size 4").out, "images      16x16");  // 14 x 14 and grey is fitted
  write_images("train", {4, 14, 28});
  check_contains(train().out, "images      14x28");
  write_images("val", {4, 14, 28, 3});
  check_refused("", "val-images-idx3-ubyte.gz: its images are in colour");
}

TEST_CASE_FIXTURE(Workspace, "--val-data alone evaluates") {
  const Run result = run(model + val_data + "--batch-size 8");
  CHECK(result["step"] == Numbers{0});
  CHECK(result["val_samples"] == Numbers{21});
  const Run trained = train("--train-data val-images-idx3-ubyte.gz --batch-size 21 --lr 0");
  check_close(result["val_loss"], trained["loss"]);
}

TEST_CASE_FIXTURE(Workspace, "--optimizer muon takes the blocks' matrices, and resumes") {
  const std::string flags = "--optimizer muon --max-steps 3 --save-every 2 ";
  const Run whole = train(flags);
  check_contains(whole.out, "3 of adamw and muon");
  CHECK(train(flags + "--resume out/checkpoints/step-00000002")["val_loss"] == whole["val_loss"]);
  CHECK(train(flags + "--optimizer adamw")["val_loss"] != whole["val_loss"]);
  const std::string frozen = flags + "--freeze 'vit.encoder.*.weight' ";
  CHECK(train(frozen)["val_loss"] == train(frozen + "--optimizer adamw")["val_loss"]);
}

TEST_CASE_FIXTURE(Workspace, "--config reads flags, and the command line overrides it") {
  write_file(folder / "run.toml", "lr = 0.25\nmax-steps = 3\nfreeze = [\"vit.e*\", \"vit.l*\"]\n");
  const Run result = train("--config run.toml --max-steps 9 --max-steps 2");
  CHECK(result["lr"] == Numbers{0.25, 0.25});
  check_contains(result.out, " 195 trainable");
  write_file(folder / "run.toml", "learning-rate = 0.25\n");
  check_refused("--config run.toml", "learning-rate");
  write_file(folder / "run.toml", "lr = -1\n");
  check_refused("--config run.toml", "--lr: must be 0 or more");
  check_refused("--config absent.toml", "absent.toml");
}

TEST_CASE_FIXTURE(Workspace, "a bad flag or file gets one line and leaves earlier metrics alone") {
  write_file(folder / "cut-images-idx3-ubyte", idx_header({5, 14, 14}) + "abc");
  train("--max-steps 1");
  const std::string metrics = read_file(folder / "out/metrics.jsonl");
  for (const auto& [flags, message] : {
           std::pair{"--batch-size 0", "--batch-size: must be a whole number from 1"},
           {"--accum-steps 99999999999999999999", "--accum-steps: must be"},
           {"--epochs 1.5", "--epochs: must be"},
           {"--max-steps -1", "--max-steps: must be"},
           {"--seed -1", "--seed: must be"},
           {"--threads 0", "--threads: must be"},
           {"--patch-size 0", "--patch-size: must be"},
           {"--lr nan", "--lr: must be 0 or more, but it is 'nan'"},
           {"--weight-decay fast", "--weight-decay: must be"},
           {"--layer-decay 0", "--layer-decay: must be in (0, 1]"},
           {"--momentum 0.9", "only --optimizer sgd"},
           {"--precision fp8", "fp32,bf16,fp16"},
           {"--device cuda", "no CUDA backend"},
           {"--model vit-nano", "vit-nano"},
           {"--freeze '*'", "nothing to train"},
           {"--frobnicate", "--frobnicate"},
           {"--train-data absent-images.gz", "absent-images.gz: No such file"},
           {"--val-data cut-images-idx3-ubyte", "cut-images-idx3-ubyte: truncated"},
           {"--output cut-images-idx3-ubyte/out", "--output: cannot create"},
       }) {
    check_refused(flags, message);
  }
  check_fails(model, "give --train-data, --val-data or both");
  check_fails(train_data, "--model is required");
  CHECK(read_file(folder / "out/metrics.jsonl") == metrics);
}

TEST_CASE_FIXTURE(Workspace, "a run that diverges stops, and --detect-anomaly names the op") {
  const std::string diverge = "--optimizer sgd --lr 1e30 --batch-size 8 ";
  check_refused(diverge, "of step 2 is");
  check_refused(diverge + "--detect-anomaly", "DetectAnomaly: op '");
}

TEST_CASE_FIXTURE(Workspace, "--help lists the flags") {
  const Run result = run("--help");
  for (const char* flag : {"--model", "--accum-steps", "--layer-decay", "--patch-size"}) {
    check_contains(result.out, flag);
  }
}

TEST_CASE_FIXTURE(Workspace, "a file gets the summary and plain progress lines") {
  const std::string out = train().out;
  for (const char* part : {" trainable, 0 frozen", "gradients 0.5 MiB, optimizer 1.1 MiB",
                           "\nstep 4/4  loss ", " samples/s  0:00 left\n", "% of 21\n"}) {
    check_contains(out, part);
  }
  CHECK(out.find_first_of("\r\033") == std::string::npos);
}

TEST_CASE_FIXTURE(Workspace, "a terminal gets a progress bar") {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
  REQUIRE((terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0));
  train(std::string(">") + ptsname(terminal));
  std::string out(4096, ' ');
  out.resize(std::max<ssize_t>(0, read(terminal, out.data(), out.size())));
  close(terminal);
  check_contains(out, "\r[#####...............] step 1/4");
  check_contains(out, "\r[####################] step 4/4");
}

}  // namespace
