#include <doctest/doctest.h>
#include <sys/resource.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <future>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include <retape/io/files.hpp>
#include <retape/io/hub.hpp>

#include "support/captured_errors.hpp"
#include "support/fake_hub.hpp"
#include "support/files.hpp"
#include "support/program.hpp"

namespace {
namespace hub_test {

namespace rt = retape;
namespace fs = std::filesystem;
using namespace rt::testing;
using Files = FakeHub::Files;

/// Changes environment variables, and puts them back at its end.
class Environment {
 public:
  Environment() = default;
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() {
    for (const auto& [name, value] : before_) put(name, value);
  }

  void set(const std::string& name, const std::optional<std::string>& value) {
    const char* now = std::getenv(name.c_str());
    before_.try_emplace(name, now != nullptr ? std::optional<std::string>(now) : std::nullopt);
    put(name, value);
  }

 private:
  static void put(const std::string& name, const std::optional<std::string>& value) {
    value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  std::map<std::string, std::optional<std::string>> before_;
};

Files files_under(const fs::path& folder) {
  Files files;
  if (!fs::exists(folder)) return files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_directory()) continue;
    files[entry.path().lexically_relative(folder)] = read_file(entry.path());
  }
  return files;
}

bool gets_weights(const HttpRequest& request) {
  return request.method == "GET" && request.path.starts_with("/large/");
}

struct Hub : FakeHub {
  Hub() {
    for (const char* name :
         {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN",
          "HF_TOKEN_PATH", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
          "HF_HUB_DISABLE_IMPLICIT_TOKEN", "HF_HUB_DISABLE_PROGRESS_BARS"}) {
      environment.set(name, std::nullopt);
    }
    environment.set("HF_HOME", scratch / "home");
    environment.set("HF_ENDPOINT", server.url() + '/');
    environment.set("no_proxy", "*");
    push('a', model);
  }

  static fs::path fetch(const std::string& revision = "main") {
    return rt::io::hub_folder("org/model", {.revision = revision, .progress = false});
  }

  static void check_refused(const std::string& message, const std::string& revision = "main") {
    CHECK_THROWS_WITH_AS(fetch(revision), doctest::Contains(message.c_str()), rt::Error);
  }

  /// Nothing of the weights may be left, and the model must not pass for whole.
  void check_has_no_weights() {
    const Files blobs = files_under(repo / "blobs");
    CHECK(std::ranges::none_of(blobs, [](const auto& blob) { return blob.first.size() != 40; }));
    environment.set("HF_HUB_OFFLINE", "1");
    check_refused("has no whole copy");
    check_refused("only partly in the cache", first);
    environment.set("HF_HUB_OFFLINE", std::nullopt);
  }

  Files model{{"config.json", "{}"},
              {"tokenizer.json", "hello\n"},
              {"model.safetensors", std::string(100'000, 'w')}};
  const std::string first = std::string(40, 'a');
  ScratchFolder scratch;
  fs::path repo = scratch / "home/hub/models--org--model";
  Environment environment;
  CapturedErrors errors;
};

TEST_CASE("a hub name is org/name, and no other path") {
  for (const char* name : {"a/b", "google-bert/bert-base-uncased", "Qwen/Qwen2.5-0.5B", "_a/b_"}) {
    CHECK(rt::io::is_hub_name(name));
  }
  for (const char* name :
       {"", "bert-tiny", "./run", "../run", "./run/model", "/model", "~/model", "a/b/c", "run/",
        "a/b/", "a/..", "a--b/c", "a/b.git", "a/b c", "a/b?c"}) {
    CAPTURE(name);
    CHECK_FALSE(rt::io::is_hub_name(name));
  }
}

TEST_CASE_FIXTURE(Hub, "a download has the layout of huggingface_hub, and happens once") {
  const fs::path folder = rt::io::hub_folder("org/model");
  CHECK(folder == repo / "snapshots" / first);
  CHECK(files_under(folder) == model);
  CHECK(read_file(repo / "refs/main") == first);
  // This is what `echo hello | git hash-object --stdin` prints.
  CHECK(fs::read_symlink(folder / "tokenizer.json") ==
        "../../blobs/ce013625030ba8dba906f756967f9e9ca394464a");
  check_contains(errors.text(), "downloading model.safetensors, 97 KiB");

  server.take_requests();
  CHECK(fetch() == folder);
  CHECK(server.take_requests().size() == 1);
  CHECK(fetch(first) == folder);
  CHECK(server.take_requests().empty());
}

TEST_CASE_FIXTURE(Hub, "only the files that retape reads are downloaded") {
  model.erase("model.safetensors");
  model.insert({{"model.safetensors.index.json",
                 R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})"},
                {"1.safetensors", "one"},
                {"2.safetensors", "two"},
                {"detector.safetensors", "heads"},
                {"modules.json", R"([{"path": ""}, {"path": "1_Pooling"}, {"path": "2_Norm"}])"},
                {"1_Pooling/config.json", "{ }"},
                {"sentence_bert_config.json", "{  }"},
                {"preprocessor_config.json", "{}"},
                {"merges.txt", ""}});
  Files all = model;
  for (const char* name : {"pytorch_model.bin", "tf_model.h5", "onnx/model.onnx", "README.md",
                           "onnx/config.json", "model.fp16.safetensors", "data_config.json"}) {
    all[name] = "unread";
  }
  push('b', all);
  CHECK(files_under(fetch()) == model);

  const Files named{{"config.json", R"({"transformers_weights": "own.safetensors"})"},
                    {"own.safetensors", "own"}};
  all = named;
  all["model.safetensors"] = "unread";
  push('c', all);
  CHECK(files_under(fetch()) == named);
}

TEST_CASE_FIXTURE(Hub, "revisions have their own snapshots, and share unchanged files") {
  const fs::path old = fetch();
  store.take_requests();
  model["tokenizer.json"] = "other";
  const std::string second = push('b', model, "refs%2Fpr%2F1");
  CHECK(files_under(fetch("refs/pr/1")) == model);
  CHECK(read_file(repo / "refs/refs/pr/1") == second);
  CHECK(store.take_requests().empty());
  CHECK(fetch() == old);
  branches["main"] = second;
  CHECK(fetch().filename() == second);
  CHECK(fetch(first) == old);
  branches.erase("main");
  check_refused("it has no revision 'main'");
}

TEST_CASE_FIXTURE(Hub, "the variables choose the cache in huggingface_hub's order") {
  environment.set("HOME", scratch / "user");
  environment.set("HF_HOME", "~/hf");
  CHECK(fetch().string().starts_with(scratch / "user/hf/hub/models--"));
  environment.set("HF_HUB_CACHE", scratch / "cache");
  CHECK(fetch().string().starts_with(scratch / "cache/models--"));
}

TEST_CASE_FIXTURE(Hub, "without the hub, a whole model is used and a part of one is refused") {
  const fs::path folder = fetch();
  server.take_requests();
  CHECK(rt::io::hub_folder("org/model", {.offline = true}) == folder);
  std::string warning;
  SUBCASE("offline") { environment.set("HF_HUB_OFFLINE", "True"); }
  SUBCASE("no connection") {
    server.stop();
    warning = "cannot be reached";
  }
  SUBCASE("out of service") {
    fault = [](const HttpRequest&, HttpReply& reply) { reply = {503}; };
    warning = "HTTP 503";
  }
  CHECK(fetch() == folder);
  check_contains(errors.text(), warning);
  if (warning.empty()) CHECK((errors.text().empty() && server.take_requests().empty()));
  check_refused("has no whole copy of its revision dev", "dev");
  for (const char* name : {"model.safetensors", "tokenizer.json"}) {
    fs::remove(fs::canonical(folder / name));
    check_refused(std::string(name) + " is missing");
  }
}

TEST_CASE_FIXTURE(Hub, "offline, the snapshots of Python's clients are checked too") {
  const fs::path folder = fetch();
  fs::remove_all(repo / ".retape");
  environment.set("HF_HUB_OFFLINE", "1");
  SUBCASE("with a list of files") {
    rt::io::write_file(repo / "trees" / (first + ".json"), R"({"format_version": 1, "files": {
        "config.json": {}, "tokenizer.json": {}, "model.safetensors": {}, "tf_model.h5": {}}})");
    CHECK(fetch() == folder);
    CHECK(errors.text().empty());
    fs::remove(folder / "tokenizer.json");
    check_refused("tokenizer.json is missing");
  }
  SUBCASE("without one") {
    CHECK(fetch() == folder);
    check_contains(errors.text(), "no list of its files");
    fs::remove(folder / "model.safetensors");
    check_refused("only partly in the cache");
  }
}

TEST_CASE_FIXTURE(Hub, "a broken download is never used, and the next call repairs it") {
  const auto break_weights = [&](auto change) {
    fault = [change](const HttpRequest& request, HttpReply& reply) {
      if (gets_weights(request)) change(reply);
    };
  };
  SUBCASE("the connection breaks") {
    break_weights([](HttpReply& reply) { reply = {200, {{"Content-Length", "100000"}}, "www"}; });
    check_refused("model.safetensors: the download failed three times");
  }
  SUBCASE("too short") {
    break_weights([](HttpReply& reply) { reply.body.resize(10); });
    check_refused("only 10 of its 100000 bytes");
  }
  SUBCASE("too long") {
    break_weights([](HttpReply& reply) { reply.body += 'w'; });
    check_refused("more than its 100000 bytes");
  }
  SUBCASE("a wrong byte") {
    break_weights([](HttpReply& reply) { reply.body[500] = 'x'; });
    check_refused("the download is damaged");
  }
  SUBCASE("a small file's wrong byte") {
    fault = [](const HttpRequest&, HttpReply& reply) {
      if (reply.body == "hello\n") reply.body = "jello\n";
    };
    check_refused("tokenizer.json: the download is damaged");
  }
  SUBCASE("the store refuses") {
    break_weights([](HttpReply& reply) { reply = {403, {}, "expired"}; });
    check_refused("redirects answers HTTP 403");
  }
  SUBCASE("no room for the file") {
    fault = [](const HttpRequest&, HttpReply& reply) {
      if (reply.status == 302) reply.headers["X-Linked-Size"] = "9000000000000000000";
    };
    check_refused("the disk is too full");
  }
  SUBCASE("a write fails") {
    rlimit usual{};
    REQUIRE(getrlimit(RLIMIT_FSIZE, &usual) == 0);
    const rlimit small{50'000, usual.rlim_max};
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    REQUIRE(setrlimit(RLIMIT_FSIZE, &small) == 0);
    check_refused("File too large");
    setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);
  }
  check_has_no_weights();
  fault = nullptr;
  CHECK(files_under(fetch()) == model);
}

TEST_CASE_FIXTURE(Hub, "a passing fault is retried, and what a killed download left is replaced") {
  const std::string etag = etag_of("model.safetensors", model["model.safetensors"]);
  rt::io::write_file(repo / "blobs" / etag, "www");
  rt::io::write_file(repo / "blobs" / ('.' + etag + ".1234.partial"), "www");
  fault = [faults = 2](const HttpRequest& request, HttpReply& reply) mutable {
    if (gets_weights(request) && faults-- > 0) reply = {502};
  };
  CHECK(files_under(fetch()) == model);
  CHECK(files_under(repo / "blobs").size() == model.size());
}

TEST_CASE_FIXTURE(Hub, "an update that fails leaves the old commit in use") {
  const fs::path old = fetch();
  model["model.safetensors"] = "newer";
  push('b', model);
  store.stop();
  check_refused("failed three times");
  server.stop();
  CHECK(fetch() == old);
}

TEST_CASE_FIXTURE(Hub, "the token goes to the hub, and not to where it redirects") {
  std::string expected;
  SUBCASE("none") {}
  SUBCASE("from the file") {
    rt::io::write_file(scratch / "home/token", "hf_file\n");
    expected = "Bearer hf_file";
    SUBCASE("alone") {}
    SUBCASE("but the variable comes first") {
      environment.set("HF_TOKEN", "hf_variable");
      expected = "Bearer hf_variable";
    }
  }
  CHECK(files_under(fetch()) == model);
  for (const HttpRequest& request : server.take_requests())
    CHECK(request.authorization == expected);
  const std::vector<HttpRequest> redirected = store.take_requests();
  REQUIRE(redirected.size() == 1);
  CHECK(redirected[0].authorization.empty());
}

TEST_CASE_FIXTURE(Hub, "no name from the server leads out of the cache") {
  const std::string outside = "../../../../../outside";
  const auto set_header = [&](const char* name, const std::string& value) {
    fault = [=](const HttpRequest&, HttpReply& reply) { reply.headers[name] = value; };
  };
  SUBCASE("an etag") {
    set_header("X-Linked-Etag", "../../../../outside");
    check_refused("which is no hash");
  }
  SUBCASE("a file's commit") {
    set_header("X-Repo-Commit", outside);
    check_refused("serves it from the commit");
  }
  SUBCASE("a redirect to a file") {
    write_file(scratch / "home.json", "{}");
    fault = [&](const HttpRequest& request, HttpReply& reply) {
      if (request.method == "GET" && reply.status == 307) {
        reply.headers["Location"] = "file://" + scratch / "home.json";
      }
    };
    check_refused("config.json: the download failed");
  }
  SUBCASE("the commit") {
    commits["../../../../outside"] = model;
    branches["main"] = "../../../../outside";
    check_refused("as the commit of main");
  }
  SUBCASE("a shard") {
    for (const std::string& shard : {outside, scratch / "outside"}) {
      fs::remove_all(repo);
      push('b', {{"config.json", "{}"},
                 {"model.safetensors.index.json", R"({"weight_map": {"a": ")" + shard + "\"}}"},
                 {shard, "bytes"}});
      check_refused("a file outside its folder");
    }
  }
  SUBCASE("a stage") {
    model["modules.json"] = R"([{"path": ")" + outside + "\"}]";
    model[outside + "/config.json"] = "{}";
    push('b', model);
    check_refused("a file outside its folder");
  }
  SUBCASE("nor does the caller's") {
    check_refused("not the name of a branch", outside);
    CHECK_THROWS_WITH(rt::io::hub_folder("../model"), doctest::Contains("the form org/name"));
    CHECK(server.take_requests().empty());
  }
  CHECK_FALSE(fs::exists(fs::symlink_status(scratch / "outside")));
}

TEST_CASE_FIXTURE(Hub, "an error names its cause") {
  CHECK_THROWS_WITH(rt::io::hub_folder("org/modle", {}, "--model"),
                    doctest::Contains("--model: org/modle: the hub knows no such model"));
  CHECK_FALSE(fs::exists(scratch / "home"));

  fault = [](const HttpRequest& request, HttpReply& reply) {
    if (!request.path.starts_with("/api/")) reply = {401, {{"X-Error-Code", "GatedRepo"}}};
  };
  check_refused("gated; accept its terms on its page, and set HF_TOKEN");
  fault = [](const HttpRequest&, HttpReply& reply) { reply = {200, {}, "<html>Log in</html>"}; };
  check_refused("not a list of files");
  fault = [](const HttpRequest&, HttpReply& reply) { reply = {302, {{"Location", "/again"}}}; };
  check_refused("redirects without end");
  fault = nullptr;

  push('b', {{"config.json", "{}"}, {"pytorch_model.bin", "pickle"}});
  check_refused("it has no safetensors weights");
  push('c', {{"adapter_config.json", "{}"}, {"adapter_model.safetensors", "lora"}});
  check_refused("it is a PEFT adapter");
  push('d', {{"config.json", "{}"},
             {"model.safetensors.index.json", R"({"weight_map": {"a": "1.safetensors"}})"}});
  check_refused("it has no file '1.safetensors'");
}

// A lock belongs to an open file, so threads exclude each other just as processes do.
TEST_CASE_FIXTURE(Hub, "callers at the same time all get the model, from one download") {
  std::vector<std::future<Files>> callers;
  for (int i = 0; i < 6; ++i) {
    callers.push_back(std::async(std::launch::async, [] { return files_under(fetch()); }));
  }
  for (auto& caller : callers) CHECK(caller.get() == model);
  CHECK(store.take_requests().size() == 1);
  CHECK(files_under(repo / "refs") == Files{{"main", first}});
}

}  // namespace hub_test
}  // namespace
