// Branch-free float functions that a compiler can vectorise. Unlike libmvec's, they give the same
// bits in every lane and in scalar code. Doubles go to the standard library.
// tools/fit_polynomials.py prints the coefficients.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "retape/core/bits.hpp"

namespace retape::detail::math {

template <std::floating_point T>
inline constexpr T infinity = static_cast<T>(__builtin_inf());

template <std::floating_point T>
inline constexpr T lowest = std::numeric_limits<T>::lowest();

/// A polynomial in x, lowest power first.
template <class... Higher>
RETAPE_HOST_DEVICE constexpr float polynomial(float x, float constant, Higher... higher) {
  if constexpr (sizeof...(Higher) == 0) {
    return constant;
  } else {
    return constant + x * polynomial(x, higher...);
  }
}

/// x = doublings * ln 2 + r, with |r| at most ln(2) / 2.
struct ReducedExponent {
  std::uint32_t doublings;  // two's complement
  float expm1_of_rest;
};

RETAPE_HOST_DEVICE inline ReducedExponent reduce_exponent(float x) {
  constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  const float shifted = x * 1.44269504F + rounder;
  const float n = shifted - rounder;
  const float r = x - n * 0x1.62e4p-1F - n * 0x1.7f7d1cp-20F;  // ln 2, in two parts
  return {bit_cast<std::uint32_t>(shifted) - bit_cast<std::uint32_t>(rounder),
          r * polynomial(r, 1.00000001F, 0.499999978F, 0.166665065F, 0.0416672476F, 0.00836904651F,
                         0.00138814253F)};
}

/// Results under 2.5e-38 become zero: subnormal numbers would slow every later product.
RETAPE_HOST_DEVICE inline float exp(float x) {
#ifdef __CUDA_ARCH__
  return ::expf(x);  // the hardware's takes half the instructions, and minds no subnormals
#else
  const ReducedExponent reduced = reduce_exponent(x);
  const auto half_power = bit_cast<float>((reduced.doublings + 126U) << 23U);  // 2^128 is no float
  const float result = (2.0F + 2.0F * reduced.expm1_of_rest) * half_power;
  return pick(x < -86.6F, 0.0F, pick(x > 88.73F, infinity<float>, result));
#endif
}

/// `exp` in fewer instructions, for an x that is not above zero.
RETAPE_HOST_DEVICE inline float exp_of_negative(float x) {
#ifdef __CUDA_ARCH__
  // Rounding the product costs no more accuracy than the rounding that x itself has had.
  float power = 0;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(x * 1.44269504F));
  return power;
#else
  const ReducedExponent reduced = reduce_exponent(x);
  const auto power = bit_cast<float>((reduced.doublings + 127U) << 23U);
  return pick(x < -86.6F, 0.0F, (1.0F + reduced.expm1_of_rest) * power);
#endif
}

RETAPE_HOST_DEVICE inline float expm1(float x) {
  const ReducedExponent reduced = reduce_exponent(x);
  return pick(reduced.doublings == 0U, reduced.expm1_of_rest, exp(x) - 1.0F);
}

RETAPE_HOST_DEVICE inline float log(float x) {
  const bool subnormal = x < 0x1p-126F;
  const auto word = bit_cast<std::uint32_t>(pick(subnormal, x * 0x1p24F, x));
  // x = m * 2^exponent, with m between sqrt(1/2) and sqrt(2).
  const std::int32_t exponent =
      bit_cast<std::int32_t>(word - bit_cast<std::uint32_t>(0.70710678F)) >> 23;
  const auto m = bit_cast<float>(word - (static_cast<std::uint32_t>(exponent) << 23U));
  const float s = (m - 1.0F) / (m + 1.0F);
  const float result = (static_cast<float>(exponent) - pick(subnormal, 24.0F, 0.0F)) * 0.69314718F +
                       s * polynomial(s * s, 2.0F, 0.666668164F, 0.39974732F, 0.299275716F);
  return pick(x > 0.0F, pick(x == infinity<float>, x, result),
              pick(x == 0.0F, -infinity<float>, __builtin_nanf("")));
}

RETAPE_HOST_DEVICE inline float log1p(float x) {
  // The ratio undoes the rounding of 1 + x.
  const float rounded = (1.0F + x) - 1.0F;
  return pick(rounded == 0.0F, x, log(1.0F + x) * pick(rounded == x, 1.0F, x / rounded));
}

RETAPE_HOST_DEVICE inline float tanh(float x) {
  const float e = expm1(-2.0F * std::fabs(x));
  return std::copysign(e / (e + 2.0F), x);
}

/// erfc(z) * exp(z^2), for z >= 0.
RETAPE_HOST_DEVICE inline float scaled_erfc(float z) {
#ifdef __CUDA_ARCH__
  float t = 0;  // within 1 ulp in one instruction, where IEEE's division is a subroutine
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(t) : "f"(1.0F + 0.4F * z));
#else
  const float t = 1.0F / (1.0F + 0.4F * z);
#endif
  return t * polynomial(t, 0.225637768F, 0.226379133F, 0.202369641F, 0.191415136F, 0.0846027012F,
                        0.0806835719F, 0.0905594427F, -0.14358913F, 0.0419418034F);
}

RETAPE_HOST_DEVICE inline float erf(float x) {
  const float z = std::fabs(x);
  const float near_zero = z * polynomial(z * z, 1.12837917F, -0.376126084F, 0.112828195F,
                                         -0.0267569719F, 0.00471756741F);
  return std::copysign(pick(z < 0.5F, near_zero, 1.0F - scaled_erfc(z) * exp(-z * z)), x);
}

/// The standard normal distribution function. Its exponential is the density's too.
RETAPE_HOST_DEVICE inline float normal_cdf(float x) {
  const float tail =
      0.5F * scaled_erfc(std::fabs(x) * 0.70710678F) * exp_of_negative(-0.5F * x * x);
  return pick(x < 0.0F, tail, 1.0F - tail);
}

RETAPE_HOST_DEVICE inline double exp(double x) { return std::exp(x); }
RETAPE_HOST_DEVICE inline double exp_of_negative(double x) { return std::exp(x); }
RETAPE_HOST_DEVICE inline double expm1(double x) { return std::expm1(x); }
RETAPE_HOST_DEVICE inline double log(double x) { return std::log(x); }
RETAPE_HOST_DEVICE inline double log1p(double x) { return std::log1p(x); }
RETAPE_HOST_DEVICE inline double tanh(double x) { return std::tanh(x); }
RETAPE_HOST_DEVICE inline double erf(double x) { return std::erf(x); }
RETAPE_HOST_DEVICE inline double normal_cdf(double x) {
  return 0.5 * std::erfc(-x * 0.7071067811865476);
}

template <std::floating_point T>
RETAPE_HOST_DEVICE T sigmoid(T x) {
  return T{1} / (T{1} + exp(-x));
}

/// log(1 + exp(x)), without overflow.
template <std::floating_point T>
RETAPE_HOST_DEVICE T softplus(T x) {
  return larger(x, T{0}) + log1p(exp(-std::fabs(x)));
}

// Functors call these through this namespace too, where each function also takes a symbol.
using std::acos, std::asin, std::atan, std::ceil, std::cos, std::fabs, std::floor, std::nearbyint,
    std::pow, std::sin, std::sqrt, std::tan;
using symbolic::exp_of_negative, symbolic::pow;
#define RETAPE_USE(function) using symbolic::function;
RETAPE_UNARY_PRIMITIVES(RETAPE_USE)
#undef RETAPE_USE

}  // namespace retape::detail::math
