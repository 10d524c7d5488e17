// The input is the value of --memory-budget. A command line's clean refusal is CLI11's error.
#include <retape/cli/flags.hpp>
#include <retape/cli/program.hpp>

#include "fuzz/target.hpp"

namespace {

struct CommandLine {
  retape::train::Options options;
  retape::cli::Program program{options};
};

}  // namespace

std::vector<std::string> fuzz::seeds() {
  return {"4096", "512MiB", "1.5 GB", "1024TiB", "1e3k", "-1", "0.5", "inf", "0x1p50"};
}

void fuzz::run(std::string_view input) try {
  static CommandLine line;
  line.options.memory_budget.reset();
  line.program.flags().parse(std::vector{"--memory-budget=" + std::string(input)});
  const auto bytes = line.options.memory_budget.value_or(0);
  expect(bytes >= 1 && bytes <= std::size_t{1} << 50U, "1 byte to 1024 TiB");
  expect(!input.starts_with('-'), "no negative size");
} catch (const CLI::ParseError&) {
  return;
}
