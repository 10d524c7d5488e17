// What a program needs to add flags of its own to a `Program`: CLI11, and checks for numbers.
#pragma once

#include <CLI/CLI.hpp>

#include <functional>
#include <string>

#include "retape/core/shape.hpp"

namespace retape::cli {

/// The headings of --help, for `->group(...)`. A save records the flags of every group, a program's
/// own groups included, but for the last five here: those do not decide what is learnt.
namespace groups {
inline constexpr const char* steps = "Steps";
inline constexpr const char* optimizer = "Optimizer";
inline constexpr const char* samples = "Samples";
inline constexpr const char* program = "This program";  ///< where a new flag goes by default
inline constexpr const char* files = "Model and data";
inline constexpr const char* prediction = "Prediction";
inline constexpr const char* saving = "Saving";
inline constexpr const char* execution = "Execution";
inline constexpr const char* parallel = "Data parallel, under mpirun -n N";
}  // namespace groups

/// Accepts the finite numbers for which `allowed` holds; CLI::Range would let NaN through. The
/// `rule` completes the message "must be ...".
CLI::Validator number(const std::string& rule, const std::function<bool(double)>& allowed);

/// The default upper bound keeps the product of two counts inside 64 bits.
CLI::Validator whole_number(Index low, Index high = 1'000'000'000);

/// Turns "512MiB", "1.5 GB" or "4096" into a number of bytes. Give it to `->transform(...)`.
CLI::Validator byte_size();

}  // namespace retape::cli

#ifndef RETAPE_COMPILED
#include "retape/cli/flags.ipp"
#endif
