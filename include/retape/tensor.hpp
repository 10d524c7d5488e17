// Tensors, parameters, element-wise functions, gradients, checkpoints and traces.
#pragma once

#include "retape/autograd/diagnostics/schedule.hpp"
#include "retape/autograd/diagnostics/trace.hpp"
#include "retape/tensor/activations.hpp"
#include "retape/tensor/apply.hpp"
#include "retape/tensor/arithmetic.hpp"
#include "retape/tensor/buffer.hpp"
#include "retape/tensor/cast.hpp"
#include "retape/tensor/checkpoint.hpp"
#include "retape/tensor/comparison.hpp"
#include "retape/tensor/creation.hpp"
#include "retape/tensor/grad.hpp"
#include "retape/tensor/parameter.hpp"
#include "retape/tensor/printing.hpp"
#include "retape/tensor/random.hpp"
#include "retape/tensor/selection.hpp"
#include "retape/tensor/unary.hpp"
