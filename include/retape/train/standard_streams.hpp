#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

namespace trainer {

/// A run does not depend on anyone reading its output. Writes to a pipe whose reader has gone, as
/// after `| head` or Ctrl-C on `| tee`, fail and no longer end the process.
inline void survive_closed_streams() {
  std::signal(SIGPIPE, SIG_IGN);
  // The next file to be opened would take a closed stream's number, and get the progress lines.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
  }
}

}  // namespace trainer
