// A trainer's main function: retape::cli's flags, and those for a model, its data and its
// optimizer.
#pragma once

#include <string>

#include <retape/cli/flags.hpp>
#include <retape/cli/program.hpp>

#include "options.hpp"

namespace trainer {

using rt::cli::number;
using rt::cli::whole_number;

class Program {
 public:
  /// What `options` holds now are the trainer's defaults.
  Program(const std::string& name, const std::string& description, Options& options);

  /// Where a trainer adds flags of its own.
  CLI::App& flags() { return program_.flags(); }

  /// Adds --new-head and --exact-labels, for the trainers that have classes.
  void add_class_flags();

  /// Adds --predict, for a trainer whose task predicts. Flags that are added next join its group.
  void add_predict_flag(const std::string& description);

  /// Parses the flags into the options, and calls `body`. Returns the exit status.
  int run(int argc, char** argv, const rt::cli::Program::Body& body);

 private:
  Options& options_;
  rt::cli::Program program_;
};

}  // namespace trainer

#ifndef RETAPE_COMPILED
#include "program.ipp"
#endif
