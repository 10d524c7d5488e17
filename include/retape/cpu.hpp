// Tensors with the CPU's kernels. Include it beside the other small headers, such as nn.hpp.
#pragma once

#include "retape/cpu/backend.hpp"
#include "retape/tensor.hpp"
