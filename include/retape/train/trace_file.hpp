// --trace: the first steps of a run, on all ranks.
#pragma once

#include <cerrno>
#include <fstream>
#include <optional>
#include <string>
#include <system_error>
#include <utility>

#include <retape/io/chrome_trace.hpp>

#include "retape/train/options.hpp"

namespace trainer {

class TraceFile {
 public:
  /// With an empty `path`, nothing is recorded.
  TraceFile(std::string path, const rt::dist::World& world)
      : path_(std::move(path)), world_(world) {
    if (path_.empty()) return;
    const bool writable = world.rank() != 0 || std::ofstream(path_, std::ios::app).good();
    rt::require(writable, "--trace", "cannot write ", path_, ": ",
                std::generic_category().message(errno));
    trace_.emplace();
  }

  void end_step(bool last) {
    if (!trace_ || (++steps_ < traced_steps && !last)) return;
    rt::io::write_chrome_trace(path_, *trace_, world_);
    trace_.reset();
  }

 private:
  /// Enough to see the steady state, and few enough for a viewer to open.
  static constexpr Index traced_steps = 20;

  std::string path_;
  rt::dist::World world_;
  std::optional<rt::Trace> trace_;
  Index steps_ = 0;
};

}  // namespace trainer
