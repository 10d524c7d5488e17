// Saves, signals and --resume, through train_bert.
#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <random>
#include <set>
#include <string>

#include "examples/text_workspace.hpp"

namespace {

using namespace retape::testing;

struct Resuming : TextWorkspace {
  Resuming() { write_model("bert", 0.1); }

  /// Six steps to an epoch, on one rank.
  static inline const std::string recipe = mlm + "--epochs 3 --schedule cosine --warmup 4 ";

  static inline const std::string endless = mlm + "--max-steps 100000 --resume latest ";

  /// All that a run leaves but its times.
  std::string outcome(const Run& result) const {
    std::string all;
    for (auto record : result.records) {
      record.erase("step_seconds");
      record.erase("loading_seconds");
      record.erase("peak_activation_bytes");
      all += record.dump() + '\n';
    }
    return all + std::to_string(std::hash<std::string>()(exported_weights()));
  }

  static std::string save(int step) {
    const std::string digits = std::to_string(step);
    return "out/checkpoints/step-" + std::string(8 - digits.size(), '0') + digits;
  }

  std::set<std::string> names_in(const std::string& path) const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(folder / path)) {
      names.insert(entry.path().filename());
    }
    return names;
  }

  /// Takes an interrupted run a little further, and compares it with an unbroken one.
  void check_unbroken(const std::string& flags) const {
    const int steps = occurrences(read_file(folder / "out/metrics.jsonl"), "\n") + 3;
    const std::string bounded = flags + " --max-steps " + std::to_string(steps);
    const std::string resumed = outcome(train(bounded));
    std::filesystem::remove_all(folder / "out");
    const Run whole = train(bounded);
    check_contains(whole.out, "starting afresh");
    CHECK(outcome(whole) == resumed);
  }

  /// Sends `signal` to the run, `delay` seconds after metrics.jsonl has grown by a few lines.
  ProgramResult interrupt(const std::string& flags, const std::string& signal,
                          double delay = 0) const {
    return run_command(
        "lines() { cat out/metrics.jsonl 2>/dev/null | wc -l; }; goal=$(($(lines) + 3)); " +
            command(model + "--lr 0.01 " + flags) +
            " & while [ $(lines) -lt $goal ] && ps -o stat= $! | grep -qv Z; do :; done; sleep " +
            std::to_string(delay) + "; kill -" + signal + " $!; wait $!",
        folder);
  }
};

TEST_CASE_FIXTURE(Resuming, "a run resumed inside a later epoch is the unbroken one") {
  for (const char* const variant :
       {"--precision bf16", "--lora-rank 2", "--optimizer sgd --momentum 0.9"}) {
    const std::string flags = recipe + "--save-every 5 " + variant;
    CAPTURE(flags);
    const std::string whole = outcome(train(flags));
    const Run resumed = train(flags + " --workers 0 --resume " + save(10));
    check_contains(resumed.out, "resumed     after step 10");
    CHECK(outcome(resumed) == whole);
  }
}

TEST_CASE_FIXTURE(Resuming, "so is one on two ranks whose loss scale has changed") {
  launcher = mpirun(2);
  // One token's gradient times the first scale is beyond fp16.
  const std::string flags =
      recipe + "--epochs 2 --batch-size 1 --mask-probability 0.1 --precision fp16 --save-every 30 ";
  const Run first = train(flags);
  const Numbers norms = first["grad_norm"];
  REQUIRE(std::any_of(norms.begin(), norms.begin() + 30, [](double x) { return std::isnan(x); }));
  const std::string whole = outcome(first);
  CHECK(outcome(train(flags + "--resume " + save(30))) == whole);
}

TEST_CASE_FIXTURE(Resuming, "a run goes on with another number of ranks") {
  write_model("bert", 0);
  const std::string flags = recipe + "--save-every 5 --optimizer sgd --momentum 0.5 ";
  const Run alone = train(flags);
  launcher = mpirun(2);
  check_same_run(train(flags + "--batch-size 4 --resume " + save(10)), alone, 1e-3);
  launcher = "";
  check_same_run(train(flags + "--resume " + save(15)), alone, 1e-3);
}

TEST_CASE_FIXTURE(Resuming, "with steps of another size, no sample is repeated or left out") {
  write_model("bert", 0);
  const std::string flags = classify + "--lr 0 --save-every 3 --seed 5 ";
  const Numbers singly = train(flags + "--batch-size 1")["loss"];
  train(flags + "--batch-size 8");
  const Run rest = train(flags + "--batch-size 1 --resume " + save(3));
  check_contains(rest.out, "changed     --batch-size: 1, where the saved run had 8");
  const Numbers losses = rest["loss"];
  CHECK(Numbers(losses.begin() + 3, losses.end()) == Numbers(singly.begin() + 24, singly.end()));
}

TEST_CASE_FIXTURE(Resuming, "with steps of another size, the rate goes on falling to the end") {
  const std::string flags = classify + "--epochs 4 --schedule linear --save-every 14 ";
  const Numbers before = train(flags)["lr"];
  const Numbers after = train(flags + "--batch-size 2 --resume " + save(14))["lr"];
  REQUIRE(after.size() == 14 + 50);
  check_close({after[14], after.back()}, {before[14], before[14] / 50}, 0.02);
}

TEST_CASE_FIXTURE(Resuming, "kill -9 at random moments loses no save, and changes no bit") {
  const std::string flags = endless + "--save-every 1 --keep-saves 1";
  std::minstd_rand random(7);
  for (int round = 0; round < 25; ++round) {
    const ProgramResult result =
        interrupt(flags, "KILL", static_cast<double>(random() % 100) / 1e4);
    CHECK(result.status == 128 + 9);
    CHECK(occurrences(result.err, "damaged") == 0);
    if (round > 0) check_contains(result.out, "resumed     after step");
  }
  check_unbroken(flags);
}

TEST_CASE_FIXTURE(Resuming, "a signal saves and exits cleanly") {
  const auto stop = [&](const std::string& signal) {
    const ProgramResult result = interrupt(endless, signal);
    CHECK(result.status == 0);
    check_contains(result.out, "stopped     by a signal after step");
  };
  for (const char* signal : {"INT", "TERM", "USR1"}) stop(signal);
  check_unbroken(endless);

  launcher = RETAPE_MPIRUN " --bind-to none -n 2 ";
  std::filesystem::remove_all(folder / "out");
  stop("USR1");
  check_unbroken(endless);
}

TEST_CASE_FIXTURE(Resuming, "a save that finds no room fails, and the last good one stays") {
  const std::string flags = recipe + "--save-every 5 --keep-saves 1 --resume latest ";
  const std::string whole = outcome(train(flags + "--keep-saves 0"));
  for (const int step : {5, 15, 18}) std::filesystem::remove_all(folder / save(step));

  launcher = "ulimit -f 64; ";
  check_refused(flags + "--lr 0.01", "state.safetensors: File too large");
  CHECK(names_in("out/checkpoints") == std::set<std::string>{"step-00000010"});
  launcher = "";
  CHECK(outcome(train(flags)) == whole);
}

TEST_CASE_FIXTURE(Resuming, "--resume latest passes over a damaged save; a named one is refused") {
  const std::string flags = recipe + "--save-every 10 ";
  const std::string whole = outcome(train(flags));
  const std::string file = save(18) + "/state.safetensors";
  const std::string good = read_file(folder / file);
  std::string flipped = good;
  flipped[good.size() / 2] ^= 1;
  for (const std::string& bytes : {flipped, good.substr(0, good.size() / 2), std::string()}) {
    write(file, bytes);
    check_refused(flags + "--resume " + save(18), file);
    const Run resumed = train(flags + "--resume latest", "passing over a damaged save");
    check_contains(resumed.out, "after step 10");
    CHECK(outcome(resumed) == whole);
  }
}

TEST_CASE_FIXTURE(Resuming, "a new run sets the old one's saves aside") {
  train(recipe + "--save-every 10");
  check_contains(train(recipe + "--max-steps 2").out, "moved to out/checkpoints/earlier-1");
  CHECK(names_in("out/checkpoints") == std::set<std::string>{"earlier-1", "step-00000002"});
  CHECK(names_in("out/checkpoints/earlier-1").size() == 2);
}

TEST_CASE_FIXTURE(Resuming, "--keep-saves lets no save of a diverged run displace a good one") {
  const std::string flags = classify + "--optimizer sgd --save-every 1 --keep-saves 1 ";
  train(flags + "--max-steps 3");
  CHECK(names_in("out/checkpoints") == std::set<std::string>{"step-00000003"});
  check_refused(flags + "--resume latest --lr 1e38", "the loss of step 5");
  CHECK(names_in("out/checkpoints") == std::set<std::string>{"step-00000003", "step-00000004"});
}

TEST_CASE_FIXTURE(Resuming, "a second run on one --output is refused") {
  train(classify);
  const std::string metrics = read_file(folder / "out/metrics.jsonl");
  launcher = "flock out/metrics.jsonl ";
  check_refused(classify, "another run is writing to out");
  CHECK(read_file(folder / "out/metrics.jsonl") == metrics);
  CHECK(names_in("out/checkpoints") == std::set<std::string>{"step-00000007"});
}

TEST_CASE_FIXTURE(Resuming, "an evaluation into a run's folder adds to its metrics") {
  Numbers steps = train(classify)["step"];
  steps.push_back(0);
  CHECK(train("--val-data val.csv --model out/model")["step"] == steps);
  CHECK(train(classify + "--resume latest")["step"] == steps);
}

TEST_CASE_FIXTURE(Resuming, "a finished run resumes to no change, or to more epochs") {
  const std::string two = outcome(train(classify + "--epochs 2"));
  const std::string one = outcome(train(classify));
  CHECK(outcome(train(classify + "--resume latest")) == one);
  CHECK(outcome(train(classify + "--epochs 2 --resume out")) == two);
}

TEST_CASE_FIXTURE(Resuming, "a save for other classes or another model is refused") {
  train(classify);
  const std::string metrics = read_file(folder / "out/metrics.jsonl");
  write("other.csv", "text,label\na,x\nb,y\nc,z\n");
  check_refused("--train-data other.csv --resume latest", "was trained for the classes 'bank'");
  check_refused(classify + "--lora-rank 2 --resume latest", "lora_A");
  check_refused(classify + "--optimizer sgd --resume latest", "its optimizer is AdamW");
  check_refused(classify + "--resume nowhere", "nowhere");
  CHECK(read_file(folder / "out/metrics.jsonl") == metrics);

  write_tables(40, 21);
  train(classify + "--epochs 2 --resume latest", "the training samples differ");
}

}  // namespace
