// The shared flags, on a program with defaults and a flag of its own.
#include <doctest/doctest.h>

#include <string>
#include <vector>

#include <retape/cli.hpp>
#include <retape/cli/flags.hpp>

#include "support/captured_errors.hpp"
#include "support/files.hpp"

namespace cli_test {
namespace {

using namespace retape;
using namespace retape::testing;

struct CommandLine {
  train::Options options;
  int width = 8;
  std::string errors;

  /// Returns the exit status.
  int run(std::vector<const char*> arguments, const cli::Program::Body& body = [] {}) {
    options = train::Options{.epochs = 3, .save_every = 10, .name = "demo"};
    cli::Program program(options);
    program.flags().add_option("--width", width)->check(cli::whole_number(1));
    arguments.insert(arguments.begin(), "demo");
    const CapturedErrors captured;
    const int status = program.run(static_cast<int>(arguments.size()), arguments.data(), body);
    errors = captured.text();
    return status;
  }
};

TEST_CASE_FIXTURE(CommandLine, "flags change the program's defaults, and its own are recorded") {
  CHECK(run({"--width", "4", "--schedule", "cosine", "--no-shuffle", "--memory-budget", "2MiB"}) ==
        0);
  CHECK(width == 4);
  CHECK(options.epochs == 3);
  CHECK(options.schedule == optim::Decay::cosine);
  CHECK_FALSE(options.shuffle);
  CHECK(options.memory_budget == std::size_t{2} << 20U);
  CHECK(options.settings.at("--width") == "4");
  CHECK_FALSE(options.settings.contains("--memory-budget"));
  CHECK(options.world->size() == 1);
}

TEST_CASE_FIXTURE(CommandLine, "a default gives way to a flag that contradicts it") {
  CHECK(run({"--max-steps", "500", "--no-output"}) == 0);
  CHECK_FALSE(options.epochs.has_value());
  CHECK_FALSE(options.save_every.has_value());
  CHECK(run({"--no-output", "--save-every", "5"}) == 1);
}

TEST_CASE_FIXTURE(CommandLine, "a failure is one line and the status 1") {
  CHECK(run({"--widht", "4"}) == 1);
  CHECK(errors == "demo: there is no flag --widht; the nearest is --width\n");
  CHECK(run({"--resume", "latest"}) == 1);
  CHECK(errors == "demo: --resume latest: it needs --output, with the folder of the run\n");
  CHECK(run({}, [] { throw Error("no luck"); }) == 1);
  CHECK(errors == "demo: no luck\n");
}

TEST_CASE_FIXTURE(CommandLine, "--config reads UTF-16 with its mark, and refuses other bytes") {
  const ScratchFolder folder;
  const std::string path = folder / "run.toml";
  std::string wide = "\xFF\xFE";
  for (const char letter : std::string("width = 5\r\n")) wide.append({letter, '\0'});
  write_file(path, wide);
  CHECK(run({"--config", path.c_str()}) == 0);
  CHECK(width == 5);
  for (const std::string& bytes : {wide.substr(2), std::string("output = \"caf\xE9\"\n")}) {
    write_file(path, bytes);
    CHECK(run({"--config", path.c_str()}) == 1);
    CHECK(errors.ends_with("save the file as UTF-8\n"));
  }
}

}  // namespace
}  // namespace cli_test
