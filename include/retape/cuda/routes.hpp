// Where two routes give the same result and only a GPU can tell which is faster, a switch here
// chooses. `gpu_bench routes` times each both ways. Once a winner is known, the loser should go.
#pragma once

namespace retape::detail::gpu {

struct Routes {
  /// cuBLASLt sums a bias's gradient while it computes the weight's, or else a kernel of ours does.
  bool bias_grad_in_product = true;
  /// cuBLASLt adds a residual that no dropout precedes, or else a kernel of ours does.
  bool residual_in_product = true;
  /// A large 16-bit product with unaligned rows, such as a vocabulary's, runs on padded copies.
  bool pad_unaligned_products = true;
  /// Attention with dropout goes to cuDNN with a mask of ours, or else to the tiles.
  bool dropout_in_cudnn = true;
  /// Heads of widths from 136 to 256 go to cuDNN, or else to the tiles.
  bool wide_heads_in_cudnn = false;
  /// Even a batch with no mask and no dropout takes cuDNN's ragged attention.
  bool always_ragged = false;
  /// A bf16 convolution's weight gradient is rounded to bf16 even where cuDNN could write
  /// fp32.
  bool narrow_convolution_grads = false;
};

inline Routes routes;

}  // namespace retape::detail::gpu
