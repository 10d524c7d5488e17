// The command line of a training program: `retape::cli::run`, with all of train.hpp. Link the CMake
// target retape::cli. A program that adds flags of its own also includes cli/flags.hpp.
#pragma once

#include "retape/cli/program.hpp"
#include "retape/train.hpp"
