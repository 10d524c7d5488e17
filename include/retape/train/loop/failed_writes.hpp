// Keeps a write that fails from killing the process.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

namespace retape::detail::training {

/// While it is in scope, a run does not depend on anyone reading its output: a write to a pipe
/// whose reader has gone, as after `| head` or Ctrl-C on `| tee`, simply fails. A limit on file
/// sizes likewise gives an error, as a full disk does.
class [[nodiscard]] SurviveFailedWrites {
 public:
  SurviveFailedWrites() {
    struct sigaction ignore{};
    ignore.sa_handler = SIG_IGN;
    sigaction(SIGPIPE, &ignore, &pipe_);
    sigaction(SIGXFSZ, &ignore, &file_size_);
    // The next file to be opened would take a closed stream's number, and get the progress lines.
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
      if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDWR);
    }
  }
  SurviveFailedWrites(const SurviveFailedWrites&) = delete;
  SurviveFailedWrites& operator=(const SurviveFailedWrites&) = delete;
  ~SurviveFailedWrites() {
    sigaction(SIGPIPE, &pipe_, nullptr);
    sigaction(SIGXFSZ, &file_size_, nullptr);
  }

 private:
  struct sigaction pipe_{};
  struct sigaction file_size_{};
};

}  // namespace retape::detail::training
