// Reports one file's download on std::cerr.
#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <iostream>
#include <optional>
#include <string>
#include <utility>

#include "retape/core/error.hpp"

namespace retape::detail::hub {

/// A terminal gets one line that is rewritten. A log gets a new line every ten seconds.
class Progress {
 public:
  Progress(std::string label, std::optional<std::uint64_t> size, bool wanted)
      : label_(std::move(label)), size_(size), wanted_(wanted) {
    print(0);
  }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (wanted_ && terminal_) std::cerr << '\n';
  }

  void update(std::uint64_t done) {
    const std::chrono::milliseconds pause(terminal_ ? 200 : 10'000);
    if (Clock::now() - printed_ >= pause || (terminal_ && done == size_)) print(done);
  }

 private:
  using Clock = std::chrono::steady_clock;

  static std::string in_units(std::uint64_t bytes) {
    if (bytes < (10U << 10U)) return join(bytes, " B");
    return bytes < (10U << 20U) ? join(bytes >> 10U, " KiB") : join(bytes >> 20U, " MiB");
  }

  void print(std::uint64_t done) {
    printed_ = Clock::now();
    if (!wanted_) return;
    std::string line = "downloading " + label_;
    if (size_) line += ", " + in_units(*size_);
    if (done > 0) line += size_ ? join(": ", done * 100 / *size_, '%') : ": " + in_units(done);
    std::cerr << (terminal_ ? '\r' + line + "\033[K" : line + '\n');
  }

  std::string label_;
  std::optional<std::uint64_t> size_;
  bool wanted_;
  bool terminal_ = isatty(STDERR_FILENO) == 1;
  Clock::time_point printed_;
};

}  // namespace retape::detail::hub
