// The bodies of program.hpp.
#pragma once

#include <cerrno>
#include <cstdlib>
#include <exception>
#include <iostream>

#include "retape/cli/program.hpp"
#include "retape/cli/shared_flags.hpp"
#include "retape/train/loop/earlier_fits.hpp"
#include "retape/train/loop/failed_writes.hpp"

namespace retape::cli {

RETAPE_INLINE Program::Program(train::Options& options, const std::string& description)
    : options_(options) {
  if (options.name.empty()) options.name = program_invocation_short_name;
  options.from_command_line = true;
  flags_ = std::make_unique<detail::command_line::SharedFlags>(options, description);
}

RETAPE_INLINE Program::~Program() {}

RETAPE_INLINE CLI::App& Program::flags() { return flags_->app; }

RETAPE_INLINE int Program::run(int argc, const char* const* argv, const Body& body,
                               const Start& start) {
  // It lasts until the process ends, since the last output is written only then. Being
  // volatile, the pointer stays in an optimised build, so that leak checkers see the object in use.
  static const auto* volatile survive [[maybe_unused]] = new detail::training::SurviveFailedWrites;

  detail::training::EarlierFits::forget_all();

  // A bad flag is held back until the ranks have met, so that only one of them reports it.
  std::exception_ptr bad_flags;
  bool wants_help = false;
  try {
    wants_help = !flags_->parse(argc, argv);
  } catch (const std::exception&) {
    bad_flags = std::current_exception();
  }
  const auto join_ranks = [&] {
    try {
      if (!bad_flags && !wants_help) return start(options_);
      return start({.world = options_.world, .timeout = options_.timeout});
    } catch (const std::exception&) {
      if (bad_flags) std::rethrow_exception(bad_flags);  // it is the likelier cause
      throw;
    }
  };

  int rank = 0;
  try {
    const dist::World world = join_ranks();
    options_.world = world;
    rank = world.rank();
    if (rank != 0) std::cout.setstate(std::ios::failbit);
    dist::fail_together(world, [&] {
      if (bad_flags) std::rethrow_exception(bad_flags);
      if (wants_help) {
        std::cout << flags_->app.help();
      } else {
        flags_->check_ranks_agree(world);
        body();
      }
    });
    return EXIT_SUCCESS;
  } catch (const std::exception& error) {
    if (rank == 0) std::cerr << options_.name + ": " + error.what() + '\n';
    return EXIT_FAILURE;
  }
}

}  // namespace retape::cli
