// A trainer's main function: flags in, one message and an exit status out.
#pragma once

#include <CLI/CLI.hpp>

#include <cstdlib>
#include <exception>
#include <iostream>
#include <string>

#include <retape/retape.hpp>

#include "flags.hpp"
#include "options.hpp"

namespace trainer {

class Program {
 public:
  Program(const std::string& name, const std::string& description) : app_(description, name) {
    add_flags(app_, options_);
  }

  /// Where a trainer adds flags of its own.
  CLI::App& flags() { return app_; }

  /// Parses the flags and calls `body.operator()<T>(options)`, with T as --precision asks.
  int run(int argc, char** argv, const auto& body) {
    try {
      app_.parse(argc, argv);
      check_flags(options_);
      if (options_.threads) rt::set_num_threads(*options_.threads);
      rt::manual_seed(options_.seed);
      const rt::DetectAnomaly anomalies(options_.detect_anomaly);
      if (options_.precision == "fp32") body.template operator()<float>(options_);
      if (options_.precision == "bf16") body.template operator()<rt::bf16>(options_);
      if (options_.precision == "fp16") body.template operator()<rt::fp16>(options_);
      return EXIT_SUCCESS;
    } catch (const CLI::Success& help) {
      return app_.exit(help);
    } catch (const std::exception& error) {
      std::cerr << app_.get_name() << ": " << error.what() << '\n';
      return EXIT_FAILURE;
    }
  }

 private:
  Options options_;
  CLI::App app_;
};

}  // namespace trainer
