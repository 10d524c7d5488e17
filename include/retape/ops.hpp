// The ops that are not element-wise: products, reductions, attention, convolutions and losses.
#pragma once

#include "retape/ops/attention.hpp"
#include "retape/ops/concat.hpp"
#include "retape/ops/convolution.hpp"
#include "retape/ops/cross_entropy.hpp"
#include "retape/ops/detection_losses.hpp"
#include "retape/ops/diagonals.hpp"
#include "retape/ops/dropout.hpp"
#include "retape/ops/fused_linear.hpp"
#include "retape/ops/gated_linear.hpp"
#include "retape/ops/gradcheck.hpp"
#include "retape/ops/indexing.hpp"
#include "retape/ops/interpolate.hpp"
#include "retape/ops/linear.hpp"
#include "retape/ops/linear_cross_entropy.hpp"
#include "retape/ops/losses.hpp"
#include "retape/ops/matmul.hpp"
#include "retape/ops/normalization.hpp"
#include "retape/ops/pooling.hpp"
#include "retape/ops/ranking.hpp"
#include "retape/ops/reductions.hpp"
#include "retape/ops/rotary.hpp"
#include "retape/ops/sequences.hpp"
#include "retape/ops/softmax.hpp"
#include "retape/ops/statistics.hpp"
#include "retape/ops/varlen_attention.hpp"
#include "retape/ops/views.hpp"
#include "retape/tensor.hpp"

#ifdef RETAPE_COMPILED
#include "retape/ops/instances.hpp"
#endif
