// Everything for training on the CPU. It needs only Eigen.
#pragma once

#include "retape/cpu.hpp"
#include "retape/frontend.hpp"
