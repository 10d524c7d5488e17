// GELU from polynomials on 32 intervals, whose coefficients AVX-512 looks up in registers. That
// takes under half the instructions of the formula in core/math.hpp. In float, the absolute error
// is about 1e-7 of the input.
#pragma once

#include <array>
#include <cmath>
#include <numbers>

#include "retape/cpu/conversion.hpp"

#ifdef __AVX512F__
namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

/// Taylor polynomials of a function of |x|, around the multiples of a quarter. From 7.75 on it is
/// 0.
template <int degree>
class QuarterTable {
 public:
  /// The function is the normal tail Q(|x|), less its second derivative if `for_slope`.
  explicit QuarterTable(bool for_slope) {
    for (int place = 0; place < places - 1; ++place) {
      const double a = place / 4.0;
      std::array<double, degree + 3> derivatives{std::erfc(a / std::numbers::sqrt2) / 2};
      derivatives[1] = -std::exp(-a * a / 2) * std::numbers::inv_sqrtpi / std::numbers::sqrt2;
      for (int k = 2; k < degree + 3; ++k) {  // the recurrence of the Hermite polynomials
        derivatives[k] = -a * derivatives[k - 1] - (k - 2) * derivatives[k - 2];
      }
      double scale = 1;
      for (int k = 0; k <= degree; scale /= 4 * ++k) {
        const double derivative = derivatives[k] - (for_slope ? derivatives[k + 2] : 0);
        coefficients_[k][place] = static_cast<float>(derivative * scale);
      }
    }
  }

  /// |x|, but at most the table's end. NaN gives the end too.
  [[gnu::always_inline]] static Vector<float> magnitude(Vector<float> x) {
    const auto a = Vector<float>(Vector<std::uint32_t>(x) & 0x7FFFFFFFU);
    const Vector<float> end = Vector<float>{} + (places - 1) / 4.0F;
    return a < end ? a : end;
  }

  [[gnu::always_inline]] Vector<float> at(Vector<float> a) const {
    constexpr float rounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
    const Vector<float> place = a * 4 + rounder;
    const Vector<float> rest = a * 4 - (place - rounder);
    Vector<float> sum = coefficient(degree, place);
#pragma GCC unroll 8
    for (int k = degree - 1; k >= 0; --k) sum = sum * rest + coefficient(k, place);
    return sum;
  }

 private:
  static constexpr int places = 32;

  [[gnu::always_inline]] Vector<float> coefficient(int k, Vector<float> place) const {
    const float* all = coefficients_[k].data();
    // NOLINTNEXTLINE(portability-simd-intrinsics)
    return _mm512_permutex2var_ps(load_vector(all), __m512i(place), load_vector(all + 16));
  }

  alignas(64) std::array<std::array<float, places>, degree + 1> coefficients_{};
};

/// A result that is rounded to 16 bits needs fewer terms.
template <class T>
class GeluTable {
  using Table = QuarterTable<Half<T> ? 3 : 5>;

 public:
  [[gnu::noinline]] static const GeluTable& get() {
    static const GeluTable table;
    return table;
  }

  [[gnu::always_inline]] Vector<float> value(Vector<float> x) const {
    const Vector<float> a = Table::magnitude(x);
    return (x < 0 ? Vector<float>{} : x) - a * tail_.at(a);
  }

  [[gnu::always_inline]] Vector<float> gradient(Vector<float> x, Vector<float> output_grad) const {
    const Vector<float> below = slope_.at(Table::magnitude(x));
    const Vector<float> slope = x < 0 ? below : 1 - below;
    return output_grad * (x == x ? slope : x);  // NOLINT(misc-redundant-expression): NaN stays
  }

 private:
  Table tail_{false};
  Table slope_{true};  ///< GELU's derivative at -|x|
};

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
#endif
