// The 16-bit floating-point types, bf16 and fp16.
#pragma once

#include <cstdint>

#include "retape/core/bits.hpp"

namespace retape {

#ifdef __CUDA_ARCH__
namespace detail {

__device__ inline std::uint16_t hardware_bf16(float value) {
  std::uint16_t bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ inline std::uint16_t hardware_fp16(float value) {
  std::uint16_t bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

__device__ inline float hardware_float(std::uint16_t fp16_bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(fp16_bits));
  return value;
}

}  // namespace detail
#endif

/// bfloat16: fp32's range with 8 significant bits. A storage type; arithmetic happens in float.
struct bf16 {
  std::uint16_t bits;

  bf16() = default;

  /// Rounds to nearest, ties to even.
  RETAPE_HOST_DEVICE constexpr explicit bf16(float value) : bits(round(value)) {}

  RETAPE_HOST_DEVICE constexpr operator float() const {
    return detail::bit_cast<float>(std::uint32_t{bits} << 16U);
  }

 private:
  RETAPE_HOST_DEVICE static constexpr std::uint16_t round(float value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
    if (!__builtin_is_constant_evaluated()) return detail::hardware_bf16(value);
#endif
    const auto word = detail::bit_cast<std::uint32_t>(value);
    const std::uint32_t rounded = word + 0x7FFFU + ((word >> 16U) & 1U);
    return static_cast<std::uint16_t>(detail::pick(detail::is_nan(value), 0x7FC0U, rounded >> 16U));
  }
};

/// IEEE binary16: 11 significant bits, at most 65504. A storage type; arithmetic happens in float.
struct fp16 {
  std::uint16_t bits;

  fp16() = default;

  /// Rounds to nearest, ties to even; overflows to infinity.
  RETAPE_HOST_DEVICE constexpr explicit fp16(float value) : bits(round(value)) {}

  RETAPE_HOST_DEVICE constexpr operator float() const {
#ifdef __CUDA_ARCH__
    if (!__builtin_is_constant_evaluated()) return detail::hardware_float(bits);
#endif
    const std::uint32_t magnitude = bits & 0x7FFFU;
    const std::uint32_t rebiased = (magnitude << 13U) + exponent_gap;
    const auto subnormal = detail::bit_cast<std::uint32_t>(
        static_cast<float>(static_cast<std::int32_t>(magnitude)) * 0x1p-24F);
    std::uint32_t word = detail::pick(magnitude < 0x0400U, subnormal, rebiased);
    word = detail::pick(magnitude >= 0x7C00U, rebiased + exponent_gap, word);
    return detail::bit_cast<float>(word | ((bits & 0x8000U) << 16U));
  }

 private:
  static constexpr std::uint32_t exponent_gap = (127U - 15U) << 23U;

  RETAPE_HOST_DEVICE static constexpr std::uint16_t round(float value) {
#ifdef __CUDA_ARCH__
    if (!__builtin_is_constant_evaluated()) return detail::hardware_fp16(value);
#endif
    const auto word = detail::bit_cast<std::uint32_t>(value);
    const std::uint32_t magnitude_bits = word & 0x7FFFFFFFU;
    const auto magnitude = detail::bit_cast<float>(magnitude_bits);
    const std::uint32_t normal =
        (magnitude_bits - exponent_gap + 0x0FFFU + ((word >> 13U) & 1U)) >> 13U;
    // Floats near 0.5 are 2^-24 apart, as subnormal halves are, so the addition does the rounding.
    const std::uint32_t subnormal =
        detail::bit_cast<std::uint32_t>(magnitude + 0.5F) - detail::bit_cast<std::uint32_t>(0.5F);
    std::uint32_t half = detail::pick(magnitude < 0x1p-14F, subnormal, normal);
    half = detail::pick(magnitude >= 0x1p16F, 0x7C00U, half);
    half = detail::pick(detail::is_nan(value), 0x7E00U, half);
    return static_cast<std::uint16_t>(half | ((word >> 16U) & 0x8000U));
  }
};

}  // namespace retape
