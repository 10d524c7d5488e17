// A trainer's main function: flags in, one message and an exit status out.
#pragma once

#include <CLI/CLI.hpp>

#include <csignal>
#include <cstdlib>
#include <exception>
#include <iostream>
#include <string>
#include <utility>

#include <retape/mpi.hpp>

#include "retape/cli/flags.hpp"
#include "retape/train/options.hpp"
#include "retape/train/standard_streams.hpp"

namespace trainer {

class Program {
 public:
  Program(const std::string& name, const std::string& description, Options defaults = {})
      : options_(std::move(defaults)), app_(description, name) {
    add_flags(app_, options_);
  }

  /// Where a trainer adds flags of its own.
  CLI::App& flags() { return app_; }

  void add_class_flags() { trainer::add_class_flags(app_, options_); }

  /// Parses the flags and calls `body(options, world)`.
  int run(int argc, char** argv, const auto& body) {
    std::signal(SIGXFSZ, SIG_IGN);  // so that a limit on file sizes is an error, like a full disk
    survive_closed_streams();
    // A bad flag is held back until the ranks have met, so that only one of them reports it.
    const std::exception_ptr bad_flags = parse(argc, argv);
    int rank = 0;
    try {
      const rt::dist::World world = join_world(bad_flags);
      rank = world.rank();
      if (rank != 0) std::cout.setstate(std::ios::failbit);  // rank 0 alone prints
      rt::dist::fail_together(world, [&] {
        if (bad_flags) std::rethrow_exception(bad_flags);
        if (wants_help_) {
          std::cout << app_.help();
        } else {
          start(world, body);
        }
      });
      return EXIT_SUCCESS;
    } catch (const std::exception& error) {
      if (rank == 0) std::cerr << app_.get_name() + ": " + error.what() + '\n';
      return EXIT_FAILURE;
    }
  }

 private:
  std::exception_ptr parse(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
      check_flags(options_);
      record_flags(app_, options_);
    } catch (const CLI::Success&) {
      wants_help_ = true;
    } catch (const CLI::ParseError&) {
      // A misspelt flag is the cause, even where CLI11 first misses the one that was meant.
      if (app_.remaining().empty()) return std::current_exception();
      return std::make_exception_ptr(rt::Error(explain_extra_arguments(app_)));
    } catch (const std::exception&) {
      return std::current_exception();
    }
    return nullptr;
  }

  /// If the ranks cannot meet, a bad flag is the likelier cause.
  rt::dist::World join_world(const std::exception_ptr& bad_flags) const try {
    if (!bad_flags && !wants_help_ && on_gpu(options_)) return gpu->start(options_);
    if (!rt::dist::launched()) return rt::dist::local_world();
    return rt::dist::mpi_world({.timeout = rt::dist::Seconds(options_.timeout)});
  } catch (const std::exception&) {
    if (bad_flags) std::rethrow_exception(bad_flags);
    throw;
  }

  void start(const rt::dist::World& world, const auto& body) const {
    check_flags_agree(app_, world);
    if (options_.threads) rt::set_num_threads(*options_.threads);
    rt::manual_seed(options_.seed);
    const rt::DetectAnomaly anomalies(options_.detect_anomaly);
    body(options_, world);
  }

  bool wants_help_ = false;
  Options options_;
  CLI::App app_;
};

}  // namespace trainer
