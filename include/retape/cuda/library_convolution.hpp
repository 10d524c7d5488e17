// The way from convolutions to cuDNN. retape/cudnn.hpp sets `library_convolution`.
#pragma once

#include <compare>
#include <cstdint>

#include "retape/core/conv_geometry.hpp"

namespace retape::detail::gpu {

enum class ConvElement : std::uint8_t { fp32, bf16, fp16 };

/// All that a plan depends on. The weight has its channels last too, and every pointer is aligned
/// to 16 bytes.
struct ConvProblem {
  ConvPass pass;
  ConvGeometry geometry;
  ConvElement element;
  bool tf32;
  bool deterministic;
  bool narrow_weight_grad = false;  ///< that gradient has the operands' type, and not fp32

  auto operator<=>(const ConvProblem&) const = default;
};

/// The convolution runs in `cuda::stream()`. Where cuDNN has no plan, it does nothing and returns
/// false.
inline bool (*library_convolution)(const ConvProblem& problem, const void* first,
                                   const void* second, void* result) = nullptr;

}  // namespace retape::detail::gpu
