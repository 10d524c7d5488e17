// save_pretrained over an earlier model, killed at each call that changes a folder.
#include <doctest/doctest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>

#include <retape/io/pretrained.hpp>
#include <retape/retape.hpp>

#include "support/folder_contents.hpp"

namespace export_kill_test {
namespace {

namespace rt = retape;
namespace fs = std::filesystem;
using namespace retape::testing;
using Classifier = rt::models::VitForImageClassification<float>;

Classifier classifier(const std::string& first, const std::string& second) {
  rt::models::VitConfig config = rt::models::vit_preset("vit-mnist");
  config.num_hidden_layers = 1;
  config.num_labels = 2;
  config.id2label = {first, second};
  return Classifier(config);
}

/// Runs `work` in a process of its own. False if that was killed.
bool survives(int fatal_call, const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    setenv("RETAPE_KILL_AT", std::to_string(fatal_call).c_str(), 1);
    try {
      work();
    } catch (...) {
      _exit(1);
    }
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  REQUIRE((status == 0 || (WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL)));
  return status == 0;
}

struct Exports {
  ScratchFolder scratch;
  fs::path folder = scratch / "disk/model";
  Classifier before = classifier("cat", "dog");
  Classifier after = classifier("dog", "cat");

  FolderContents write_old() const {
    fs::remove_all(folder);
    rt::io::save_pretrained(before, folder);
    fs::create_directory(folder / "notes");
    write_file(folder / "notes/today.txt", "the user's own");
    write_file(folder / "tokenizer.json", "{}");
    write_file(folder / "detector.safetensors", "of the old weights");
    return contents_of(folder);
  }

  /// Returns the number of kills after which the folder was neither the old nor the new.
  int kill_everywhere(const std::function<void()>& save) const {
    const FolderContents old = write_old();
    REQUIRE(survives(0, save));
    const FolderContents fresh = contents_of(folder);
    REQUIRE(fresh.at("config.json") != old.at("config.json"));
    CHECK(fresh.at("notes/today.txt") == old.at("notes/today.txt"));
    CHECK(fresh.size() == old.size() - 1);
    int kills = 0;
    int unloadable = 0;
    for (write_old(); !survives(++kills, save); write_old()) {
      CAPTURE(kills);
      const FolderContents left = contents_of(folder);
      if (left != old && left != fresh) {
        CHECK_FALSE(left.contains("config.json"));
        ++unloadable;
      }
      REQUIRE(survives(0, save));
      CHECK(contents_of(folder) == fresh);
      CHECK_FALSE(has_hidden_entries(scratch / ""));
    }
    CHECK(kills > 6);
    return unloadable;
  }
};

TEST_CASE_FIXTURE(Exports, "a kill anywhere in save_pretrained leaves the old folder or the new") {
  CHECK(kill_everywhere([&] { rt::io::save_pretrained(after, folder); }) == 0);

  fs::create_directory_symlink("disk/model", scratch / "link");
  CHECK(kill_everywhere([&] { rt::io::save_pretrained(after, scratch / "link"); }) == 0);
  CHECK(fs::is_symlink(scratch / "link"));
}

TEST_CASE_FIXTURE(Exports, "where folders cannot be swapped, a mix of old and new does not load") {
  CHECK(kill_everywhere([&] {
          setenv("RETAPE_NO_EXCHANGE", "1", 1);
          rt::io::save_pretrained(after, folder);
        }) > 0);

  kill_everywhere([&] {
    fs::current_path(folder);
    rt::io::save_pretrained(after, ".");
    rt::require(fs::exists("config.json"), "test", "the working directory has gone");
  });
}

}  // namespace
}  // namespace export_kill_test
