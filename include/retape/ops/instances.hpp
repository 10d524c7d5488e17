// The instances of ops that retape::compiled holds: those that train and evaluate a transformer on
// the Cpu, in float and bf16. A file that uses another op, type or device compiles it itself.
// compiled_ops.ipp compiles the list.
#pragma once

#include "retape/core/instances.hpp"
#include "retape/ops/attention.hpp"
#include "retape/ops/concat.hpp"
#include "retape/ops/cross_entropy.hpp"
#include "retape/ops/dropout.hpp"
#include "retape/ops/fused_linear.hpp"
#include "retape/ops/gated_linear.hpp"
#include "retape/ops/gradcheck.hpp"
#include "retape/ops/linear.hpp"
#include "retape/ops/linear_cross_entropy.hpp"
#include "retape/ops/normalization.hpp"
#include "retape/ops/ranking.hpp"
#include "retape/ops/rotary.hpp"
#include "retape/ops/sequences.hpp"
#include "retape/ops/softmax.hpp"
#include "retape/ops/varlen_attention.hpp"

#define RETAPE_OPS_OF(MARK, T)                     \
  MARK(apply_to<T, Cpu, ConcatOp<T, Cpu>>)         \
  MARK(apply_to<T, Cpu, DropoutOp<T, Cpu, false>>) \
  MARK(apply_to<T, Cpu, DropoutOp<T, Cpu, true>>)  \
  MARK(apply_to<T, Cpu, FusedLinearOp<T, Cpu>>)    \
  MARK(apply_to<T, Cpu, GatedLinearOp<T, Cpu>>)    \
  MARK(apply_to<T, Cpu, LinearOp<T, Cpu>>)         \
  MARK(apply_to<T, Cpu, NormOp<T, Cpu>>)           \
  MARK(apply_to<T, Cpu, ProjectionsOp<T, Cpu>>)    \
  MARK(apply_to<T, Cpu, ResidualNormOp<T, Cpu>>)   \
  MARK(apply_to<T, Cpu, RotaryOp<T, Cpu>>)         \
  MARK(apply_to<T, Cpu, SelectRowsOp<T, Cpu>>)     \
  MARK(apply_to<T, Cpu, SoftmaxOp<T, Cpu>>)        \
  MARK(attention<T, Cpu>)                          \
  MARK(cross_entropy<T, Cpu>)                      \
  MARK(linear_cross_entropy<T, Cpu>)               \
  MARK(matmul<T, Cpu>)                             \
  MARK(reduce<Fold::sum, T, Cpu>)                  \
  MARK(sequence_sum<T, Cpu>)                       \
  MARK(sum_to<T, Cpu>)                             \
  MARK(varlen_attention<T, Cpu>)

#define RETAPE_OPS(MARK)                               \
  RETAPE_OPS_OF(MARK, float)                           \
  RETAPE_OPS_OF(MARK, bf16)                            \
  MARK(apply_to<float, Cpu, CastOp<float, bf16, Cpu>>) \
  MARK(apply_to<bf16, Cpu, CastOp<bf16, float, Cpu>>)  \
  MARK(apply_to<bool, Cpu, CastOp<bool, float, Cpu>>)  \
  MARK(apply_to<bool, Cpu, CastOp<bool, Index, Cpu>>)  \
  MARK(extreme<float, Cpu>)                            \
  MARK(wide_mean<float, Cpu>)                          \
  MARK(jacobians<Cpu>)

// A .cu file has no ops on the Cpu, with the library or without it.
#if defined(RETAPE_COMPILED) && !defined(__CUDACC__)
namespace retape::detail {
RETAPE_OPS(RETAPE_EXTERN)
}  // namespace retape::detail
#endif
