// train_vit under mpirun.
#include <doctest/doctest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>

#include "examples/workspace.hpp"

namespace {

using namespace retape::testing;

// Of 50 samples, each epoch's last step has two, so a third rank is idle in it.
TEST_CASE_FIXTURE(Workspace, "any split of the global batch gives the one-process run") {
  const std::string flags = "--epochs 2 --optimizer sgd --lr 0.02 --clip-grad-norm 3 ";
  const Run alone = train(flags + "--batch-size 12");
  launcher = mpirun(2);
  check_same_run(train(flags + "--batch-size 6 --bucket-size 64KiB"), alone, 1e-4);
  check_same_run(train(flags + "--batch-size 6 --memory-budget 250KiB"), alone, 1e-4);
  launcher = mpirun(3);
  check_same_run(
      train(flags + "--batch-size 2 --accum-steps 2 --static-graph --grad-checkpointing"), alone,
      1e-4);
}

const std::string fashion = "/usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz";

TEST_CASE_FIXTURE(Workspace, "two ranks follow the one-process loss curve on Fashion-MNIST" *
                                 doctest::skip(!std::filesystem::exists(fashion))) {
  const std::string flags = model + "--train-data " + fashion + " --max-steps 40 --warmup 20 ";
  const Run alone = run(flags + "--batch-size 64");
  launcher = mpirun(2);
  check_same_run(run(flags + "--batch-size 32 --grad-checkpointing"), alone, 1e-3);
  CHECK(alone["loss"].back() < 0.8 * alone["loss"].front());
}

TEST_CASE_FIXTURE(Workspace,
                  "rank 0 alone prints, and its schedule and the trace show the buckets") {
  launcher = mpirun(2);
  const Run result =
      train("--print-schedule --bucket-size 256KiB --grad-checkpointing --trace t.json");
  for (const char* part : {"ranks: 2", "step 1/2", "validation  step", "bucket 2: all-reduce",
                           "  classifier.weight\n"}) {
    CAPTURE(part);
    CHECK(occurrences(result.out, part) == 1);
  }
  CHECK(occurrences(result.out, "bucket 3") == 0);
  CHECK(occurrences(result.out, "\033") == 0);

  const nlohmann::json trace = nlohmann::json::parse(read_file(folder / "t.json"));
  for (const int rank : {0, 1}) {
    for (const char* name : {"step", "bucket 2"}) {
      CHECK(std::ranges::count_if(trace["traceEvents"], [&](const nlohmann::json& event) {
              return event["pid"] == rank && event["name"] == name;
            }) == 2);
    }
  }
}

TEST_CASE_FIXTURE(Workspace, "a job's failure is one message that names the rank") {
  launcher = mpirun(1);
  const std::string good = model + train_data;
  const auto check_message = [&](const std::string& first, const std::string& second,
                                 const std::string& message) {
    const ProgramResult result =
        launch(good + first + " : -n 1 " + program("train_vit") + good + second);
    CHECK(result.status == 1);
    CHECK(occurrences(result.err, "train_vit: ") == 1);
    check_contains(result.err, "train_vit: " + message);
  };
  check_message("--lr x", "--lr x", "every rank: --lr: must be 0 or more");
  check_message("", "--val-data gone-images-idx3-ubyte",
                "rank 1: read_idx: gone-images-idx3-ubyte");
  check_message("--trace no/t.json", "--trace no/t.json",
                "rank 0: --trace: cannot write no/t.json");
  check_message("", "--lr 0.5", "rank 1: --lr: it is 0.5 here, but not given on rank 0");
  check_message("", "--patch-size 2", "DataParallel: rank 1 has parameter 'vit.embeddings.");
  CHECK_FALSE(std::filesystem::exists(folder / "out"));
  check_message("", "--memory-budget 10KiB", "rank 1: MemoryBudget: the step needs");
}

TEST_CASE_FIXTURE(Workspace, "--timeout ends a job whose other rank cannot read its data") {
  launcher = "mkfifo stuck-images-idx3-ubyte && " + mpirun(1);
  const std::string flags = model + "--timeout 3 ";
  const ProgramResult result = launch(flags + train_data + ": -n 1 " + program("train_vit") +
                                      flags + "--train-data stuck-images-idx3-ubyte");
  CHECK(result.status == 1);
  check_contains(result.err, "rank 0: timed out after 3 s at Sampler; no answer from rank 1");
}

TEST_CASE_FIXTURE(Workspace, "bad sizes and time-outs are refused") {
  for (const std::string size : {"0", "-1", "4apples", "''"}) {
    check_refused("--bucket-size " + size, "--bucket-size: ");
  }
  check_refused("--timeout 0", "--timeout: must be above 0");
}

}  // namespace
