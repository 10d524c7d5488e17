// The default rates follow what a run starts from. tests/real/check_defaults.py measures them.
#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>
#include <string>

#include "examples/box_workspace.hpp"
#include "examples/caption_workspace.hpp"
#include "examples/text_workspace.hpp"
#include "support/images.hpp"

namespace default_test {
namespace {

using namespace retape::testing;

/// The flags that the summary gives for the rates.
std::string rate_flags(const Run& run) {
  const std::size_t start = run.out.find("--lr ");
  REQUIRE(start != std::string::npos);
  return run.out.substr(start, run.out.find_first_of(",\n", start) - start) + ' ';
}

/// `flags` start at random. The export of that run is then the pretrained model.
void check_rates(const TrainerFolder& trainer, const std::string& flags, double random,
                 double pretrained, double adapters) {
  const auto check = [&](const std::string& start, double rate, const std::string& name) {
    const Run run = trainer.run(flags + " --max-steps 1 " + start);
    CHECK(run["lr"] == Numbers{rate});
    check_contains(run.out, ", the default for " + name + '\n');
  };
  check("", random, "random weights");
  std::filesystem::rename(trainer.folder / "out/model", trainer.folder / "base");
  check("--model base", pretrained, "pretrained weights");
  check("--model base --lora-rank 2", adapters, "LoRA");
}

TEST_CASE("each trainer's default rate suits a random, a pretrained and a LoRA start") {
  check_rates(Workspace(), Workspace::model + Workspace::train_data, 1e-3, 2e-4, 3e-3);
  check_rates(TextWorkspace(), TextWorkspace::model + TextWorkspace::classify, 3e-4, 5e-5, 5e-4);
  check_rates(TextWorkspace(), TextWorkspace::model + TextWorkspace::siamese, 3e-4, 2e-5, 5e-4);
  check_rates(TextWorkspace(), TextWorkspace::model + TextWorkspace::mlm, 3e-4, 2e-4, 2e-3);
  check_rates(ClipWorkspace(), CaptionWorkspace::usual, 5e-4, 1e-5, 2e-4);
  check_rates(Blip2Workspace(), CaptionWorkspace::usual, 1e-4, 1e-5, 1e-4);
  check_rates(BoxWorkspace(), BoxWorkspace::model + BoxWorkspace::train_data, 1e-3, 1e-4, 1e-3);
}

TEST_CASE_FIXTURE(TextWorkspace, "the summary's flags repeat a default run, and --lr comes alone") {
  train(siamese);
  keep_export("base");
  const std::string flags = model + classify + "--model base --max-steps 40 ";
  const Run usual = run(flags);
  check_contains(usual.out,
                 "--lr 0.0002 --head-lr 0.05 --warmup 4 --schedule linear --clip-grad-norm 1,");
  // The first token's vector is larger than the pooler's output, which a tanh bounds.
  const std::string larger = rate_flags(run(flags + "--pooling cls", "cannot pool"));
  CHECK(std::stod(larger.substr(larger.find("--head-lr") + 10)) < 0.05);
  CHECK(run(flags + rate_flags(usual))["loss"] == usual["loss"]);
  CHECK(run(flags + "--head-lr 0.0002")["val_loss"].back() > usual["val_loss"].back());

  const Run given = run(flags + "--lr 0.003");
  CHECK(given["lr"] == Numbers(40, 0.003));
  CHECK(rate_flags(given) == "--lr 0.003 --warmup 0 --schedule constant --clip-grad-norm 0 ");

  check_contains(run(flags + "--freeze 'bert.*'").out, "the default for a head on frozen weights");
  check_refused(siamese + "--head-lr 0.1", "--head-lr: this task's model has no classifier");
}

TEST_CASE_FIXTURE(TextWorkspace, "a resumed run keeps the defaults that it began with") {
  train(siamese);
  keep_export("base");
  const std::string flags = model + classify + "--model base --epochs 4 --save-every 10 ";
  const Run whole = run(flags);
  const std::string weights = exported_weights();
  const std::string resume = flags + "--resume out/checkpoints/step-00000010 ";
  CHECK(run(resume)["loss"] == whole["loss"]);
  CHECK(exported_weights() == weights);
  CHECK(rate_flags(run(resume + "--batch-size 2")) == rate_flags(whole));
}

TEST_CASE("a pretrained ViT gets mild crops, but a resumed run keeps its own") {
  const TrainerFolder vit("train_vit");
  for (const std::string name : {"a", "b"}) {
    vit.write("train/" + name + "/1.png", png_bytes({7, 7, 1, std::vector<std::uint8_t>(49, 90)}));
  }
  const std::string flags = "--model vit-mnist --train-data train --output out ";
  check_contains(vit.run(flags).out, "--crop-scale 0.08 ");
  check_contains(vit.run(flags + "--model out/model --epochs 2 --resume latest").out,
                 "--crop-scale 0.08 ");
  check_contains(vit.run(flags + "--model out/model").out, "--crop-scale 0.8 ");
  check_contains(vit.run(flags + "--model out/model --crop-scale 0.08").out, "--crop-scale 0.08 ");
}

}  // namespace
}  // namespace default_test
