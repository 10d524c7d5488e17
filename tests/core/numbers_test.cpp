// The 16-bit formats and the float functions, against arithmetic in double.
#include <doctest/doctest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <numbers>

#include <retape/retape.hpp>

namespace rt = retape;
namespace math = retape::detail::math;

namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

bool same(float a, float b) {
  return (std::isnan(a) && std::isnan(b)) || (a == b && std::signbit(a) == std::signbit(b));
}

/// A format from its definition: a sign, a biased exponent and a fraction.
template <class T>
struct Format {
  static constexpr int fraction_bits = std::same_as<T, rt::bf16> ? 7 : 10;
  static constexpr int bias = std::same_as<T, rt::bf16> ? 127 : 15;
  static constexpr int infinite = (2 * bias + 1) << fraction_bits;
  static constexpr int sign = 0x8000;

  /// Infinity's pattern gives the power of two after the largest number.
  static double magnitude(int pattern) {
    const int exponent = pattern >> fraction_bits;
    const int significand =
        pattern % (1 << fraction_bits) + (exponent > 0 ? 1 << fraction_bits : 0);
    return std::ldexp(significand, std::max(exponent, 1) - bias - fraction_bits);
  }

  static float value(int pattern) {
    if (pattern >= sign) return -value(pattern - sign);
    if (pattern >= infinite) return pattern == infinite ? infinity : not_a_number;
    return static_cast<float>(magnitude(pattern));
  }
};

struct Function {
  const char* name;
  float (*ours)(float);
  double (*exact)(double);
  /// Of the error, in units of the last place of the exact result.
  double max_ulps;
  /// Below this the results are tiny, and only their absolute error is bounded.
  float lowest = -infinity;
  double max_error_below = 0;
};

double normal_cdf(double x) { return std::erfc(-x / std::numbers::sqrt2) / 2; }
double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double softplus(double x) { return x > 100 ? x : std::log1p(std::exp(x)); }

const std::initializer_list<Function> functions{
    {"exp", math::exp, std::exp, 2, -86.6F, 2.5e-38},
    {"expm1", math::expm1, std::expm1, 5},
    {"log", math::log, std::log, 3},
    {"log1p", math::log1p, std::log1p, 5},
    {"tanh", math::tanh, std::tanh, 4},
    {"erf", math::erf, std::erf, 5},
    {"normal_cdf", math::normal_cdf, normal_cdf, 10, -3, 1e-9},
    {"sigmoid", math::sigmoid<float>, sigmoid, 3, -86.6F, 2.5e-38},
    {"softplus", math::softplus<float>, softplus, 6, -86.6F, 2.5e-38},
};

double error_in_ulps(float ours, double exact) {
  const auto rounded = static_cast<float>(exact);
  if (!std::isfinite(rounded) || !std::isfinite(ours)) return same(ours, rounded) ? 0 : infinity;
  return std::abs(ours - exact) / std::ldexp(1.0, std::max(std::ilogb(rounded), -126) - 23);
}

}  // namespace

TEST_CASE_TEMPLATE("every 16-bit pattern has its value, and comes back", T, rt::bf16, rt::fp16) {
  for (int pattern = 0; pattern <= 0xFFFF; ++pattern) {
    const float value = std::bit_cast<T>(static_cast<std::uint16_t>(pattern));
    if (!same(value, Format<T>::value(pattern)) || !same(T(value), value)) {
      FAIL("pattern ", pattern, " gives ", value);
    }
  }
  CHECK(T(1.0F).bits == Format<T>::bias << Format<T>::fraction_bits);
}

TEST_CASE_TEMPLATE("floats round to the nearest 16-bit number, and ties to even", T, rt::bf16,
                   rt::fp16) {
  const auto rounds_to = [](float value, int pattern) {
    return T(value).bits == pattern && T(-value).bits == pattern + Format<T>::sign;
  };
  for (int below = 0; below < Format<T>::infinite; ++below) {
    const auto tie =
        static_cast<float>((Format<T>::magnitude(below) + Format<T>::magnitude(below + 1)) / 2);
    if (!rounds_to(std::nextafter(tie, 0.0F), below) || !rounds_to(tie, below + below % 2) ||
        !rounds_to(std::nextafter(tie, infinity), below + 1)) {
      FAIL("between pattern ", below, " and the next");
    }
  }
  CHECK(rounds_to(std::numeric_limits<float>::max(), Format<T>::infinite));
  CHECK(rounds_to(std::numeric_limits<float>::denorm_min(), 0));
}

TEST_CASE_TEMPLATE("a NaN stays one in 16 bits, whatever its payload", T, rt::bf16, rt::fp16) {
  for (const std::uint32_t word : {0x7F800001U, 0x7FC00000U, 0x7FFFFFFFU, 0xFFFFFFFFU}) {
    CHECK(std::isnan(static_cast<float>(T(std::bit_cast<float>(word)))));
  }
}

TEST_CASE("the float functions keep their error bounds over all floats") {
  constexpr std::uint64_t prime_stride = 4099;
  for (const Function& function : functions) {
    double worst_ulps = 0;
    double worst_below = 0;
    for (std::uint64_t word = 0; word <= 0xFFFFFFFFU; word += prime_stride) {
      const auto x = std::bit_cast<float>(static_cast<std::uint32_t>(word));
      if (x < function.lowest) {
        worst_below =
            rt::detail::larger(worst_below, std::abs(function.ours(x) - function.exact(x)));
      } else {
        worst_ulps = std::max(worst_ulps, error_in_ulps(function.ours(x), function.exact(x)));
      }
    }
    INFO(doctest::String(function.name));
    CHECK(worst_ulps <= function.max_ulps);
    CHECK(worst_below <= function.max_error_below);
  }
}

TEST_CASE("the float functions are right at NaN, infinities, zeros and the smallest numbers") {
  constexpr float smallest = std::numeric_limits<float>::denorm_min();
  for (const Function& function : functions) {
    for (const float x : {not_a_number, infinity, -infinity, 0.0F, -0.0F, smallest, -smallest}) {
      INFO(doctest::String(function.name), " of ", x, " is ", function.ours(x));
      if (function.exact == normal_cdf && std::isfinite(x)) {
        CHECK(error_in_ulps(function.ours(x), 0.5) <= 1);  // an ordinary point of its polynomial
      } else {
        CHECK(same(function.ours(x), static_cast<float>(function.exact(x))));
      }
    }
  }
  CHECK(same(math::log(1.0F), 0.0F));
  CHECK(same(math::log1p(-1.0F), -infinity));
}

TEST_CASE("exp overflows where floats do, and gives no subnormal result") {
  CHECK(std::isfinite(math::exp(88.72283F)));
  CHECK(math::exp(88.72284F) == infinity);
  for (int step = 0; step < 2000; ++step) {
    const float x = -86 - static_cast<float>(step) / 100;
    REQUIRE(std::fpclassify(math::exp(x)) != FP_SUBNORMAL);
  }
}

TEST_CASE("the normal distribution keeps five digits far into its lower tail") {
  for (int step = 0; step <= 900; ++step) {
    const float x = -3 - static_cast<float>(step) / 100;
    REQUIRE(std::abs(math::normal_cdf(x) / normal_cdf(x) - 1) < 5e-6);
  }
}
