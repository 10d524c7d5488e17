// Runs one of the built programs, as a user would.
#pragma once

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

/// Runs `name` in `folder`. The shell reads `arguments`, so they may quote and redirect.
inline ProgramResult run_program(const std::string& name, const std::string& arguments,
                                 const ScratchFolder& folder) {
  const std::string command = "cd '" + folder / "" + "' && '" RETAPE_PROGRAMS "/" + name +
                              "' >stdout 2>stderr " + arguments;
  const int status = std::system(command.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          read_file(folder / "stdout"), read_file(folder / "stderr")};
}

}  // namespace retape::testing
