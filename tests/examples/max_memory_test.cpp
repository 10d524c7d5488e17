// --max-memory and --shard in a real trainer, whose resident memory the system measures.
#include <doctest/doctest.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <filesystem>
#include <string>

#include "examples/lm_workspace.hpp"
#include "support/small_limit.hpp"

namespace max_memory_test {
namespace {

using namespace retape::testing;

/// AddressSanitizer keeps freed memory resident.
bool cannot_measure() {
  struct statfs system{};
  return !retape::detail::cache_blocks || !std::filesystem::exists("/usr/bin/time") ||
         (statfs(RETAPE_PROGRAMS, &system) == 0 && system.f_type == TMPFS_MAGIC);
}

/// Its 8 million weights take 32 MiB, and 128 MiB with their gradients and AdamW's state.
struct LargerModel : LmWorkspace {
  LargerModel() {
    nlohmann::json config = json_in("tiny/config.json");
    config.update({{"hidden_size", 256}, {"intermediate_size", 1024}, {"num_hidden_layers", 8}});
    write("tiny/config.json", config.dump());
    write_tables(8, 4);
  }

  /// Returns the flags for the limit that the refusal of a smaller one names.
  std::string least_limit(const std::string& flags) const {
    const ProgramResult refused = launch(model + pairs + flags + " --max-memory 1MiB" + spill);
    REQUIRE(refused.status == 1);
    CHECK_FALSE(std::filesystem::exists(folder / "out/checkpoints"));
    limit = limit_named_in(refused.err);
    return " --max-memory " + std::to_string(limit) + spill;
  }

  Run measured(const std::string& flags) {
    launcher = "/usr/bin/time -f %M -o peak ";
    Run run = train(flags);
    launcher = "";
    CHECK(std::stoull(read_file(folder / "peak")) * 1024 <= limit);
    return run;
  }

  const std::string spill = " --spill-dir " RETAPE_PROGRAMS;
  mutable std::size_t limit = 0;
};

TEST_CASE_FIXTURE(LargerModel, "--max-memory holds from loading to export, and changes no bit" *
                                   doctest::skip(cannot_measure())) {
  const std::string flags = "--max-steps 3 --accum-steps 2 --batch-size 2 --save-every 2";
  const std::string within = least_limit(flags);
  const Run plain = train(flags);
  const std::string weights = read_file(folder / "out/model/model.safetensors");
  std::filesystem::remove_all(folder / "out");

  const Run limited = measured(flags + within + " --print-schedule --memory-report chart.svg");
  CHECK(limited["loss"] == plain["loss"]);
  check_contains(limited.out, "of forward, and writes ");
  check_contains(limited.out, " offload  ");
  check_contains(read_file(folder / "chart.svg"), " offloaded</text>");
  CHECK((read_file(folder / "out/model/model.safetensors") == weights));

  std::filesystem::rename(folder / "out", folder / "first");
  std::filesystem::remove_all(folder / "first/model");
  measured(flags + within + " --resume first/checkpoints/step-00000002");
  CHECK((read_file(folder / "out/model/model.safetensors") == weights));
}

TEST_CASE_FIXTURE(LargerModel,
                  "frozen weights are read from the model's file, and nothing is written" *
                      doctest::skip(cannot_measure())) {
  pretrain("base", "--max-steps 1");
  const std::string flags = "--model base --lora-rank 2 --max-steps 2";
  const std::string within = least_limit(flags);
  const Run plain = train(flags);
  const Run limited = measured(flags + within);
  CHECK(limited["loss"] == plain["loss"]);
  check_contains(limited.out, "writes nothing; ");
  check_contains(limited.out, "of frozen weights come from the model's file");
}

TEST_CASE_FIXTURE(LargerModel, "an evaluation alone is refused with a limit that is enough" *
                                   doctest::skip(cannot_measure())) {
  pretrain("base", "--max-steps 1");
  const std::string command = model + "--model base --val-data val.jsonl --max-memory ";
  const ProgramResult refused = launch(command + "1MiB" + spill);
  check_contains(refused.err, "is enough for this batch");
  const ProgramResult within =
      launch(command + std::to_string(limit_named_in(refused.err)) + spill);
  CHECK(within.status == 0);
  CHECK(within.err.empty());
}

TEST_CASE_FIXTURE(LmWorkspace, "--shard trains alike, and its saves resume on one rank") {
  const std::string flags =
      "--max-steps 4 --save-every 2 --precision bf16 --optimizer muon --batch-size 2 ";
  launcher = mpirun(2);
  const Run plain = train(flags + "--accum-steps 2");
  const std::string weights = read_file(folder / "out/model/model.safetensors");
  CHECK(train(flags + "--accum-steps 2 --shard optimizer")["loss"] == plain["loss"]);
  CHECK((read_file(folder / "out/model/model.safetensors") == weights));
  check_same_run(train(flags + "--accum-steps 2 --shard gradients"), plain, 0.01);
  launcher = "";
  const Run resumed = train(flags + "--accum-steps 4 --resume out/checkpoints/step-00000002");
  check_close(resumed["val_loss"], plain["val_loss"], 0.01);
  check_fails(model + pairs + "--spill-dir .", "--spill-dir: it needs --max-memory");
}

}  // namespace
}  // namespace max_memory_test
