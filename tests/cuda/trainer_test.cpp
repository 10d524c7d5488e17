// The trainers with --device cuda, against themselves on the CPU. RETAPE_TRAINER_SUFFIX chooses the
// emulated programs.
#include <doctest/doctest.h>

#include <cstdlib>
#include <functional>
#include <sstream>
#include <string>

#include "examples/box_workspace.hpp"
#include "examples/caption_workspace.hpp"
#include "examples/lm_workspace.hpp"
#include "examples/text_workspace.hpp"

namespace retape::testing {
namespace {

std::string chosen_suffix() {
  const char* suffix = std::getenv("RETAPE_TRAINER_SUFFIX");
  return suffix != nullptr ? suffix : "";
}

struct GpuWorkspace : Workspace {
  GpuWorkspace() {
    suffix = chosen_suffix();
    write_images("train", {7, 7, 7});
    write_images("val", {3, 7, 7});
  }

  Run steps(const std::string& flags) const {
    return train("--batch-size 2 --max-steps 3 --optimizer sgd --lr 0.01 " + flags);
  }
};

TEST_CASE_FIXTURE(GpuWorkspace, "every precision trains as on the CPU, and says how it attends") {
  const Run cpu = steps("");
  const Run gpu = steps("--device cuda --grad-checkpointing");
  check_same_run(gpu, cpu, 1e-4);
  check_contains(gpu.out, "device      cuda (");
  check_contains(gpu.out, "attention   tiled cuBLASLt (cuDNN takes only bf16 and fp16)\n");

  const Run bf16 = steps("--device cuda --precision bf16");
  check_same_run(bf16, cpu, 0.03);
  check_contains(bf16.out, "attention   cuDNN\n");

  const Run fp16 = steps("--device cuda --precision fp16 --deterministic");
  check_close(fp16["loss"], steps("--precision fp16")["loss"], 0.004);
  check_contains(fp16.out, "(deterministic mode)");
}

TEST_CASE_FIXTURE(TextWorkspace, "train_bert trains each task as on the CPU") {
  suffix = chosen_suffix();
  write_model("bert", 0.1);
  write_tables(4, 3);
  write("words.conll", "the O\ncat B-pet\n\nthe O\ncard B-bank\nhas O\n\nfilm B-art\n");
  const std::string pairs = "--train-data train-pairs.csv --val-data val-pairs.csv ";
  const std::string tokens = "--task tokens --train-data words.conll --val-data words.conll ";
  for (const std::string& task :
       {classify + "--lora-rank 2 ", siamese, mlm, classify + "--task multilabel ",
        pairs + "--task regress ", pairs + "--task contrastive --chunk-size 1 ", tokens}) {
    const std::string flags = task + "--batch-size 2 --max-steps 2 --optimizer sgd --lr 0.05 ";
    const Run cpu = train(flags);
    check_same_run(train(flags + "--device cuda --grad-checkpointing"), cpu, 1e-4);
  }

  const std::string tagging = model + "--model out/model --predict words.conll ";
  const auto tags = predict(tagging);
  REQUIRE(tags.size() == 3);
  CHECK(predict(tagging + "--device cuda") == tags);
}

TEST_CASE_FIXTURE(TextWorkspace, "train_bert resumes on a GPU bit for bit, and on the CPU") {
  suffix = chosen_suffix();
  write_model("bert", 0.1);
  write_tables(4, 3);
  const std::string flags = mlm + "--batch-size 2 --max-steps 2 --precision bf16 --save-every 1 ";
  const std::string gpu = flags + "--device cuda --deterministic ";
  const Run whole = train(gpu);
  const std::string weights = exported_weights();
  const std::string resume = "--resume out/checkpoints/step-00000001";
  CHECK(train(gpu + resume)["loss"] == whole["loss"]);
  CHECK((exported_weights() == weights));
  check_same_run(train(flags + resume), whole, 0.03);
}

TEST_CASE_FIXTURE(LmWorkspace, "train_lm trains and predicts as on the CPU") {
  suffix = chosen_suffix();
  write_tables(4, 2);
  pretrain("base");
  const std::string flags =
      "--batch-size 2 --optimizer sgd --predict val.jsonl --max-new-tokens 3 ";
  for (const std::string own : {"--model base --lora-rank 2 ", ""}) {
    const Run cpu = train(flags + own);
    const auto expected = predictions();
    check_same_run(train(flags + own + "--device cuda --grad-checkpointing"), cpu, 1e-4);
    CHECK(predictions() == expected);
  }
  const Run bf16 = train(flags + "--device cuda --precision bf16");
  check_same_run(bf16, train(flags), 0.03);
  check_contains(bf16.out, "attention   cuDNN\n");
}

TEST_CASE("train_clip and train_blip2 train as on the CPU") {
  const std::string flags =
      "--batch-size 3 --max-steps 2 --optimizer sgd --lr 0.02 --val-data few.tar ";
  const auto check = [&](CaptionWorkspace& space, const std::string& own) {
    space.suffix = chosen_suffix();
    space.write("few.tar", tar_bytes(CaptionWorkspace::samples(0, 3)));
    check_same_run(space.train(flags + own + " --device cuda --grad-checkpointing"),
                   space.train(flags + own), 1e-3);
  };
  ClipWorkspace clip;
  check(clip, "--chunk-size 2 --lock-image --lock-image-unlocked-groups 2 --class-names names.txt");
  Blip2Workspace blip2;
  check(blip2, "--max-length 4");
}

TEST_CASE_FIXTURE(BoxWorkspace, "train_vitdet trains as on the CPU") {
  suffix = chosen_suffix();
  write_coco("val", 1);
  const std::string flags = "--batch-size 1 --max-steps 2 --optimizer sgd --lr 0.01 ";
  const Run cpu = train(flags);
  check_same_run(train(flags + "--device cuda --grad-checkpointing"), cpu, 1e-3);
  check_close(train(flags + "--device cuda --precision bf16")["loss"], cpu["loss"], 0.03);
}

/// The emulator's counters for a whole dry run, summed over its ranks.
struct Counted {
  Counted(TrainerFolder& space, const std::string& launcher, const std::function<Run()>& train) {
    space.suffix = chosen_suffix();
    space.launcher = "RETAPE_EMULATOR_COUNTERS=counters.jsonl " + launcher;
    space.write("counters.jsonl", "");
    out = train().out;
    std::istringstream lines(read_file(space.folder / "counters.jsonl"));
    for (std::string line; std::getline(lines, line);) {
      const auto rank = nlohmann::json::parse(line);
      launches += rank["launches"].get<int>();
      drains += rank["drains"].get<int>();
      plans += rank["plans"].get<int>();
    }
  }

  std::string out;
  int launches = 0;
  int drains = 0;
  int plans = 0;
};

const std::string dry = "RETAPE_EMULATOR_DRY=1 ";

TEST_CASE("counted: more steps of a trainer make it wait for no more whole streams") {
  const auto check = [](auto& space, const std::string& launcher, const std::string& flags) {
    INFO(space.trainer, " ", launcher);
    const auto steps = [&](int count) {
      return Counted(space, launcher, [&] {
        return space.train(flags + "--device cuda --precision bf16 --batch-size 2 --max-steps " +
                           std::to_string(count));
      });
    };
    const Counted fewer = steps(3);
    const Counted more = steps(5);
    CHECK(more.launches > fewer.launches);
    CHECK(more.drains == fewer.drains);
  };
  Workspace vit;
  check(vit, dry, "");
  check(vit, dry, "--optimizer muon ");
  TextWorkspace bert;
  bert.write_tables(24, 3);
  check(bert, dry, TextWorkspace::mlm);
  check(bert, "ASAN_OPTIONS=detect_leaks=0 " + mpirun(2), TextWorkspace::classify);
  LmWorkspace lm;
  check(lm, dry, "");
  ClipWorkspace clip;
  check(clip, dry, "");
  Blip2Workspace blip2;
  check(blip2, dry, "--max-length 4 ");
  BoxWorkspace boxes;
  check(boxes, dry, "");
}

TEST_CASE_FIXTURE(TextWorkspace,
                  "counted: an epoch of Banking77 takes at most 12 plans, and no tiles" *
                      doctest::skip(std::getenv("RETAPE_TEST_DATA") == nullptr)) {
  const std::string data = std::string(std::getenv("RETAPE_TEST_DATA")) + "/banking77/";
  write_model("bert", 0.1);
  nlohmann::json config = json_in("tiny/config.json");
  config["max_position_embeddings"] = 256;
  write("tiny/config.json", config.dump());
  const Counted epoch(*this, dry, [&] {
    return train("--train-data '" + data + "train.csv' --val-data '" + data +
                 "test.csv' --label-column category --batch-size 32 --epochs 1 --max-length 128 "
                 "--device cuda --precision bf16");
  });
  MESSAGE("plans: ", epoch.plans);
  CHECK(epoch.plans > 0);
  CHECK(epoch.plans <= 12);
  CHECK(occurrences(epoch.out, "tiled") == 0);
  check_contains(epoch.out, "attention   cuDNN\n");
}

TEST_CASE_FIXTURE(GpuWorkspace, "on two GPUs it trains as one process that accumulates") {
  const Run one = steps("--accum-steps 2");
  launcher = "ASAN_OPTIONS=detect_leaks=0 " + mpirun(2);  // OpenMPI leaks
  check_same_run(steps("--device cuda --grad-checkpointing"), one, 1e-4);
}

TEST_CASE_FIXTURE(GpuWorkspace, "without a GPU it says so in one line") {
  launcher = "CUDA_VISIBLE_DEVICES= ";
  check_refused("--device cuda", "cuda: no GPU is available: ");
  check_refused("--tf32", "only --device cuda");
}

TEST_CASE_FIXTURE(GpuWorkspace, "without a GPU, a bad flag is still named under any launcher") {
  launcher = "WORLD_SIZE=2 RANK=0 LOCAL_RANK=0 ";
  check_refused("--device cuda --batch-size x", "--batch-size");
  launcher = "WORLD_SIZE=8 ";  // as a cluster exports it to a whole machine
  CHECK(launch("--help").status == 0);

  const std::string flags = model + train_data + "--device cuda --timeout 20 ";
  launcher = mpirun(1) + program(trainer + suffix) + flags + ": -n 1 ";
  const ProgramResult job = launch(flags + "--config missing.toml");
  CHECK(job.status == 1);
  check_contains(job.err, "missing.toml");
}

}  // namespace
}  // namespace retape::testing
