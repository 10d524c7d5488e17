// The main function of a training program: flags in, and one message and an exit status out.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "retape/train/platform.hpp"

namespace CLI {
class App;
}

namespace retape {

namespace detail::command_line {
class SharedFlags;
}

namespace cli {

/// Gives a program a flag for each of the `train::Options`, and --config and --help.
class Program {
 public:
  using Body = std::function<void()>;
  using Start = std::function<dist::World(const train::Options&)>;

  /// What `options` holds now are the flags' defaults, and `run` writes the flags' values to it. It
  /// must outlive this object.
  explicit Program(train::Options& options, const std::string& description = "");
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  /// Where the program adds flags of its own, with <retape/cli/flags.hpp>.
  CLI::App& flags();

  /// Parses the flags, calls `train::start` and then `body`. Returns the exit status: 0, or 1 after
  /// it has printed the cause of a failure on any rank, once. Rank 0 alone writes to std::cout.
  template <DeviceTag Device = Cpu>
  int run(int argc, const char* const* argv, const Body& body) {
    return run(argc, argv, body, &train::start<Device>);
  }

  /// Likewise, for a program that chooses its device by a flag and so brings its own `start`.
  int run(int argc, const char* const* argv, const Body& body, const Start& start);

 private:
  train::Options& options_;
  std::unique_ptr<detail::command_line::SharedFlags> flags_;
};

/// The whole main function of a program that has no flags of its own. `body` gets the `defaults` as
/// the command line has changed them.
template <DeviceTag Device = Cpu>
int run(int argc, const char* const* argv, train::Options defaults,
        const std::function<void(const train::Options&)>& body) {
  return Program(defaults).run<Device>(argc, argv, [&] { body(defaults); });
}

}  // namespace cli
}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/cli/program.ipp"
#endif
