// No way out of a run loses it, and no run destroys an earlier one.
#include <doctest/doctest.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <string>

#include "examples/text_workspace.hpp"
#include "support/folder_contents.hpp"

namespace run_folder_test {
namespace {

using namespace retape::testing;
namespace fs = std::filesystem;
using Names = std::set<std::string>;

struct Runs : TextWorkspace {
  static inline const std::string endless = model + "--train-data train.csv --max-steps 100000 ";
  static inline const std::string bare = "--model tiny --threads 1 --train-data train.csv ";

  Names names_in(const std::string& path) const {
    Names names;
    for (const auto& entry : fs::directory_iterator(folder / path)) {
      names.insert(entry.path().filename());
    }
    return names;
  }

  FolderContents contents(const std::string& path) const { return contents_of(folder / path); }
  int metric_lines() const { return occurrences(read_file(folder / "out/metrics.jsonl"), "\n"); }

  /// Starts a run, and gives the shell `then` once it has taken a few steps. `$!` is the run.
  ProgramResult while_running(const std::string& flags, const std::string& then) const {
    return run_command(
        "lines() { cat out/metrics.jsonl 2>/dev/null | wc -l; }; "
        "steps() { goal=$(($(lines) + 5)); "
        "while [ $(lines) -lt $goal ] && ps -o stat= $! | grep -qv Z; do :; done; }; " +
            command(flags) + " & steps; " + then + "; wait $!",
        folder);
  }

  void check_last_step_is_saved() const {
    const std::string digits = std::to_string(metric_lines());
    CHECK(names_in("out/checkpoints") ==
          Names{"step-" + std::string(8 - digits.size(), '0') + digits});
  }

  /// True if the run was killed before its `call`th rename, sync or removal.
  bool killed_at(int call, const std::string& flags) {
    launcher = "RETAPE_KILL_AT=" + std::to_string(call) +
               " LD_PRELOAD='" RETAPE_PROGRAMS "/libkill_at_write.so' ";
    const int status = launch(model + "--lr 0.01 " + flags).status;
    launcher = "";
    REQUIRE((status == 0 || status == 128 + 9));
    return status != 0;
  }

  /// Whether `wanted` is at `name` in out/, or in an earlier-N of it.
  bool is_kept(const std::string& name, const FolderContents& wanted) const {
    return contents("out/" + name) == wanted ||
           std::ranges::any_of(names_in("out"), [&](auto& sub) {
             return sub.starts_with("earlier-") && contents("out/" + sub + '/' + name) == wanted;
           });
  }

  void copy_folder(const std::string& from, const std::string& to) const {
    fs::remove_all(folder / to);
    fs::copy(folder / from, folder / to,
             fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  }
};

TEST_CASE_FIXTURE(Runs, "a closed or failing stdout never costs a step") {
  const Numbers whole = train(classify)["loss"];
  // The pipe's reader opens it and leaves, before the run writes to it.
  for (const std::string start :
       {"mkfifo pipe; : <pipe & exec >pipe; wait; ", "exec >&-; ", "exec >/dev/full; "}) {
    fs::remove_all(folder / "out");
    launcher = start;
    CHECK(train(classify)["loss"] == whole);
    CHECK(names_in("out/checkpoints") == Names{"step-00000007"});
  }
}

TEST_CASE_FIXTURE(Runs, "a hangup or a scheduler's signal saves, but nohup goes on") {
  launcher = "env --default-signal=HUP ";
  for (const std::string signal : {"HUP", "USR2", "XCPU", "ALRM"}) {
    CAPTURE(signal);
    fs::remove_all(folder / "out");
    CHECK(while_running(endless, "kill -" + signal + " $!").status == 0);
    check_last_step_is_saved();
  }
  launcher = "nohup ";
  fs::remove_all(folder / "out");
  CHECK(while_running(endless, "kill -HUP $!; steps; steps; kill -KILL $!").status == 128 + 9);
}

TEST_CASE_FIXTURE(Runs, "a save on the timer outlasts kill -9, and the next one replaces it") {
  check_contains(launch("--help").out, "--save-minutes FLOAT=10");
  const std::string flags = "--save-minutes 1e-9 --save-every 3 --resume latest --lr 0.01 ";
  CHECK(while_running(endless + flags, "kill -KILL $!").status == 128 + 9);
  const int last = metric_lines() / 3 * 3 + 4;
  const std::string bounded = "--train-data train.csv --max-steps " + std::to_string(last) + ' ';
  check_contains(train(bounded + flags).out, "resumed     after step");
  const std::string weights = exported_weights();
  const Names saves = names_in("out/checkpoints");

  fs::remove_all(folder / "out");
  train(bounded + "--save-every 3");
  CHECK(exported_weights() == weights);
  CHECK(names_in("out/checkpoints") == saves);

  launcher = mpirun(2);
  train("--train-data train.csv --save-minutes 1e-9 --output two");
  CHECK(names_in("two/checkpoints") == Names{"step-00000004"});
}

TEST_CASE_FIXTURE(Runs, "without --output a run gets a new folder under runs/") {
  run(bare + "--no-output");
  run("--model tiny --val-data val.csv");
  check_fails(bare + "--freeze '*'", "nothing to train");
  CHECK_FALSE(fs::exists(folder / "runs"));
  check_fails(bare + "--no-output --output out", "--no-output");

  const std::string first = run(bare).out;
  const std::string name = "runs/" + *names_in("runs").begin();
  check_contains(first, "output      " + name + '\n');
  CHECK(contents(name).contains("model/model.safetensors"));
  CHECK(contents(name).contains("checkpoints/step-00000002/state.safetensors"));

  launcher = mpirun(2);
  run(bare);
  CHECK(names_in("runs").size() == 2);
}

TEST_CASE_FIXTURE(Runs, "a second run moves the first aside whole") {
  train(siamese);
  const FolderContents first = contents("out");
  const FolderContents saves = contents("out/checkpoints");
  check_contains(train(classify).out, "earlier run moved to out/earlier-1");
  FolderContents kept = contents("out/earlier-1");
  for (const auto& [name, hash] : saves) kept["checkpoints/" + name] = hash;
  CHECK(kept == first);
  CHECK(contents("out/earlier-1/checkpoints") == saves);
  CHECK_FALSE(contents("out/model").contains("modules.json"));

  check_contains(train(siamese + "--epochs 2 --resume out/earlier-1").out, "after step 7");
  CHECK(contents("out/earlier-1/checkpoints") == saves);
  CHECK(contents("out/earlier-2").contains("model/config.json"));
}

TEST_CASE_FIXTURE(Runs, "a run that cannot take a step moves nothing") {
  train(classify);
  const FolderContents before = contents("out");
  check_refused(classify + "--memory-budget 1KiB", "");
  CHECK(contents("out") == before);
}

TEST_CASE_FIXTURE(Runs, "--model out/model --output out keeps the starting weights") {
  train(siamese);
  const FolderContents start = contents("out/model");
  const std::string flags = "--model out/model --train-data train.csv --resume latest ";
  fs::remove_all(folder / "out/checkpoints");
  CHECK(while_running(endless + flags, "steps; kill -TERM $!").status == 0);
  train(flags + "--max-steps " + std::to_string(metric_lines() + 1));
  CHECK(contents("out/earlier-1/model") == start);
  CHECK_FALSE(contents("out/model").contains("modules.json"));
  CHECK_FALSE(names_in("out").contains("earlier-2"));
}

TEST_CASE_FIXTURE(Runs, "an export never writes through a link into another model") {
  train(classify);
  keep_export("base");
  const FolderContents base = contents("base");
  const std::string flags = classify + "--seed 1 --model ";
  for (const char* start : {"tiny", "out/model"}) {
    fs::remove_all(folder / "out");
    fs::create_directory(folder / "out");
    fs::create_directory_symlink("../base", folder / "out/model");
    train(flags + start);
    CHECK(contents("base") == base);
    CHECK(contents("out/earlier-1/model") == base);
    CHECK(contents("out/model") != base);
  }
}

TEST_CASE_FIXTURE(Runs, "an evaluation keeps the metrics of a folder without saves") {
  Numbers steps = train(classify)["step"];
  fs::remove_all(folder / "out/checkpoints");
  steps.push_back(0);
  CHECK(train("--val-data val.csv --model out/model")["step"] == steps);
}

TEST_CASE_FIXTURE(Runs, "going on from a finished run, or from its middle, keeps its model") {
  const std::string flags = classify + "--save-every 3 ";
  train(flags);
  const FolderContents one_epoch = contents("out/model");
  train(flags + "--epochs 2 --resume latest");
  CHECK(contents("out/earlier-1/model") == one_epoch);

  const FolderContents two_epochs = contents("out/model");
  const std::string metrics = read_file(folder / "out/metrics.jsonl");
  train(flags + "--lr 0.001 --resume out/checkpoints/step-00000003");
  CHECK(contents("out/earlier-2/model") == two_epochs);
  CHECK(read_file(folder / "out/earlier-2/metrics.jsonl") == metrics);
}

TEST_CASE_FIXTURE(Runs, "a folder that cannot be written is refused before the first step") {
  for (const std::string name : {"checkpoints", "tensorboard"}) {
    fs::remove_all(folder / "out");
    fs::create_directory(folder / "out");
    fs::create_directory_symlink("/proc",
                                 folder / ("out/" + name));  // not even root can write there
    check_refused(classify, "--output: cannot write in out/" + name);
    CHECK(metric_lines() == 0);
  }
}

TEST_CASE_FIXTURE(Runs, "a write that fails during the run is preceded by a save") {
  // The event file is the first to reach the limit, which leaves room for a save.
  write("tiny/config.json", R"({"model_type": "bert", "vocab_size": 400, "hidden_size": 2,
      "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 2})");
  launcher = "prlimit --fsize=65536 ";
  check_fails(endless, "TensorBoardWriter");
  check_last_step_is_saved();
}

TEST_CASE_FIXTURE(Runs, "--resume of a finished run takes no other data, model or flags") {
  train(classify);
  keep_export("a");
  train(classify + "--seed 1");
  keep_export("b");
  const std::string flags = classify + "--model a --resume latest ";
  fs::remove_all(folder / "out");
  train(flags);
  const FolderContents exported = contents("out/model");

  write("other.csv", "text,label\ncat,pets\ncard,bank\nfilm,films\n");
  check_refused(flags + "--lr 0.01 --train-data other.csv", "was trained on other samples");
  check_refused(flags + "--lr 0.01 --model b", "started from --model a");
  check_refused(flags + "--lr 0.01 --model b --epochs 2", "started from --model a");
  check_refused(flags + "--lr 0.02", "had --lr 0.01, where this run has 0.02");
  check_refused(flags + "--lr 0.01 --max-steps 3", "past this run's last step");

  fs::rename(folder / "a", folder / "moved");
  const Run again = train(flags + "--model moved --lr 1e-2 --seed 0");
  check_contains(again.out, "no step is left");
  CHECK(again["val_samples"] == Numbers{21});
  CHECK(train(flags + "--model moved --val-data other.csv")["val_samples"] == Numbers{21, 3});
  CHECK(contents("out/model") == exported);
  CHECK_FALSE(names_in("out").contains("earlier-1"));
}

TEST_CASE_FIXTURE(Runs, "a kill at any rename or sync leaves old or new, and the next run tidies") {
  const std::string flags = "--train-data train.csv --save-every 1 --keep-saves 1 --resume latest ";
  train(flags + "--max-steps 1 --max-length 5");
  const FolderContents old_model = contents("out/model");
  copy_folder("out", "start");
  // The longer texts change the tokenizer's files, so that the export has several to replace.
  const std::string further = flags + "--max-steps 2 --max-length 6";
  const auto finish = [&] { return launch(model + "--lr 0.01 " + further); };
  REQUIRE(finish().status == 0);
  const FolderContents new_model = contents("out/model");
  REQUIRE(new_model.at("tokenizer_config.json") != old_model.at("tokenizer_config.json"));

  int call = 0;
  for (copy_folder("start", "out"); killed_at(++call, further); copy_folder("start", "out")) {
    CAPTURE(call);
    const FolderContents left = contents("out/model");
    CHECK((left == old_model || left == new_model));
    const ProgramResult resumed = finish();
    CHECK(resumed.status == 0);
    check_contains(resumed.out, "resumed     after step");
    CHECK(occurrences(resumed.err, "damaged") == 0);
    CHECK(contents("out/model") == new_model);
    CHECK(is_kept("model", old_model));
    CHECK(names_in("out/checkpoints") == Names{"step-00000002"});
    CHECK_FALSE(has_hidden_entries(folder / "out"));
  }
  CHECK(call > 20);
}

TEST_CASE_FIXTURE(Runs, "a kill while an earlier run moves aside loses none of it") {
  const std::string flags = "--train-data train.csv --max-steps 1 ";
  train(flags);
  const FolderContents first = contents("out");
  copy_folder("out", "start");
  // The move is over once the new run has saved.
  for (int call = 1; killed_at(call, flags + "--max-steps 2 --seed 1"); ++call) {
    CAPTURE(call);
    std::set<std::size_t> left;
    for (const auto& [name, hash] : contents("out")) left.insert(hash);
    for (const auto& [name, hash] : first) CHECK_MESSAGE(left.contains(hash), name);
    if (fs::exists(folder / "out/checkpoints/step-00000002")) return;
    copy_folder("start", "out");
  }
  FAIL("the new run never saved");
}

}  // namespace
}  // namespace run_folder_test
