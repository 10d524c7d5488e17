// The CPU kernels of the built-in rules. Only the library retape::compiled includes this file.
#pragma once

#include "retape/cpu/backend.hpp"
#include "retape/optim/adamw.hpp"
#include "retape/optim/muon.hpp"
#include "retape/optim/sgd.hpp"

template bool retape::detail::add_kernels<retape::optim::AdamWOptions, retape::Cpu>();
template bool retape::detail::add_kernels<retape::optim::MuonOptions, retape::Cpu>();
template bool retape::detail::add_kernels<retape::optim::SGDOptions, retape::Cpu>();
