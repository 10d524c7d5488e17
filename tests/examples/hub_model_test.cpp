// --model org/name, against a hub on this machine.
#include <doctest/doctest.h>

#include <filesystem>
#include <string>

#include "examples/workspace.hpp"
#include "support/fake_hub.hpp"

namespace hub_model_test {
namespace {

using namespace retape::testing;

struct HubRuns : Workspace {
  HubRuns() {
    launcher = "env HF_HUB_OFFLINE=0 HF_HUB_DISABLE_PROGRESS_BARS=1 no_proxy='*' HF_ENDPOINT=" +
               hub.server.url() + ' ';
  }

  /// Trains a model, and puts it on the hub's main branch.
  std::string publish(char digit) {
    train(std::string("--max-steps 1 --seed ") + digit);
    FakeHub::Files files;
    for (const auto& entry : std::filesystem::directory_iterator(folder / "out/model")) {
      files[entry.path().filename()] = read_file(entry.path());
    }
    std::filesystem::remove_all(folder / "out");
    return hub.push(digit, files);
  }

  FakeHub hub;
};

TEST_CASE_FIXTURE(HubRuns, "a run on a hub name resumes with its commit after the branch moves") {
  const std::string second = publish('2');
  const std::string first = publish('1');
  const std::string flags = "--model org/model --resume latest ";
  check_contains(train(flags + "--max-steps 1 --revision main").out,
                 "org/model --revision " + first + ", pretrained");

  hub.branches["main"] = second;
  hub.server.take_requests();
  for (const char* more : {"--max-steps 2 --revision main", "--max-steps 3"}) {
    const std::string out = train(flags + more).out;
    check_contains(out, "--revision " + first);
    check_contains(out, "resumed     after step");
  }
  CHECK(hub.server.take_requests().empty());
  check_refused(flags + "--max-steps 4 --revision " + second,
                "started from --model org/model --revision " + first);
  check_contains(train("--model org/model --output other --max-steps 1").out, second);
}

TEST_CASE_FIXTURE(HubRuns, "ranks download once, and agree on a commit while the branch moves") {
  const std::string second = publish('2');
  publish('1');
  launcher += mpirun(2);
  check_contains(train("--model org/model --max-steps 1").out, ", pretrained");
  CHECK(hub.store.take_requests().size() == 1);

  // The ranks get different answers, and a run refuses ranks whose weights differ.
  hub.fault = [&](const HttpRequest& request, HttpReply&) {
    if (request.path.starts_with("/api/")) hub.branches["main"] = second;
  };
  check_contains(train("--model org/model --max-steps 1 --output other").out, ", pretrained");
}

TEST_CASE_FIXTURE(HubRuns, "a preset, a folder and a mistyped path make no request") {
  train("--max-steps 1");
  std::filesystem::create_directory(folder / "org");
  std::filesystem::rename(folder / "out/model", folder / "org/model");
  check_contains(train("--model org/model --max-steps 1").out, "org/model, pretrained");
  for (const std::string& path :
       {std::string("./run/model"), folder / "run", std::string("a/b/c")}) {
    check_refused("--model " + path, "there is no folder of that name");
  }
  check_refused("--model out/modle", "add --revision main");
  check_refused("--model org/model --revision main", "--revision: it is for a model on the hub");
  CHECK(hub.server.take_requests().empty());

  check_refused("--model out/modle --revision main", "the hub knows no such model");
}

}  // namespace
}  // namespace hub_model_test
