// Runs the built programs, as a user would.
#pragma once

#include <doctest/doctest.h>
#include <sys/wait.h>

#include <cstdlib>
#include <string>

#include "support/files.hpp"

namespace retape::testing {

struct ProgramResult {
  int status;  ///< 128 or more after a crash
  std::string out;
  std::string err;
};

inline std::string program(const std::string& name) {
  return "'" RETAPE_PROGRAMS "/" + name + "' ";
}

/// The status of a job that hung.
inline constexpr int timed_out = 124;

/// What goes before a program to run it on several ranks of this machine, for a minute at most.
inline std::string mpirun(int ranks, const std::string& binding = "--bind-to none") {
  return "timeout 60 " RETAPE_MPIRUN " " + binding + " -n " + std::to_string(ranks) + ' ';
}

/// The shell reads `command`, in `folder`. A trainer may take a missing folder a/b for a model on
/// the hub, so the command is offline and has a cache of its own.
inline ProgramResult run_command(const std::string& command, const ScratchFolder& folder) {
  const std::string setup =
      "cd '" + folder / "" + "' && exec >stdout 2>stderr && " +
      "export HF_HUB_OFFLINE=1 HF_HOME=\"$PWD/hf\" HF_HUB_CACHE=\"$PWD/hf/hub\" && ";
  const int status = std::system((setup + command).c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          read_file(folder / "stdout"), read_file(folder / "stderr")};
}

inline void check_contains(const std::string& text, const std::string& part) {
  CAPTURE(text);
  CAPTURE(part);
  CHECK(text.find(part) != std::string::npos);
}

}  // namespace retape::testing
