// The trace of a run's first steps, on all ranks.
#pragma once

#include <cerrno>
#include <fstream>
#include <optional>
#include <string>
#include <system_error>

#include "retape/io/chrome_trace.hpp"
#include "retape/train/loop/context.hpp"

namespace retape::detail::training {

class TraceFile {
 public:
  /// It records nothing unless the options name a file.
  explicit TraceFile(const Context& context) : path_(context.options.trace), world_(context.world) {
    if (path_.empty()) return;
    if (context.is_first_rank() && !std::ofstream(path_, std::ios::app)) {
      const std::string cause = std::generic_category().message(errno);
      fail(context.name("--trace"), "cannot write ", path_, ": ", cause);
    }
    trace_.emplace();
  }

  void end_step(bool last) {
    if (!trace_ || (++steps_ < traced_steps && !last)) return;
    io::write_chrome_trace(path_, *trace_, world_);
    trace_.reset();
  }

 private:
  /// Enough to see the steady state, and few enough for a viewer to open.
  static constexpr Index traced_steps = 20;

  std::string path_;
  dist::World world_;
  std::optional<Trace> trace_;
  Index steps_ = 0;
};

}  // namespace retape::detail::training
