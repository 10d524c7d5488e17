// What a trainer of release 0.1 stored opens whole.
#include <doctest/doctest.h>

#include <filesystem>
#include <string>

#include "examples/workspace.hpp"

namespace released_run_test {
namespace {

using namespace retape::testing;

struct ReleasedRun : TrainerFolder {
  ReleasedRun() : TrainerFolder("train_vit") {
    std::filesystem::copy(RETAPE_FIXTURES "/released_run", folder / "",
                          std::filesystem::copy_options::recursive);
    released = run("--help");  // it only reads the metrics that are there
  }

  static inline const std::string flags =
      "--model tiny --batch-size 4 --output out --val-data a-images-idx3-ubyte ";

  Run released;
};

TEST_CASE_FIXTURE(ReleasedRun,
                  "a released save goes on as it began, at that release's default rate") {
  const Run resumed =
      run(flags + "--train-data a-images-idx3-ubyte --schedule linear --resume latest");
  check_contains(resumed.out, "resumed     after step 2");
  for (const char* key : {"step", "lr", "loss", "grad_norm", "val_loss"}) {
    check_close(resumed[key], released[key], 1e-5);
  }
}

TEST_CASE_FIXTURE(ReleasedRun, "a released export gives the loss that it gave then") {
  check_close(evaluate(flags + "--model out/model")["val_loss"], released["val_loss"], 1e-5);
}

}  // namespace
}  // namespace released_run_test
