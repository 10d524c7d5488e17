// The widest vectors of the build's target, for the loops that a compiler would not find alone.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <utility>

#include "retape/core/bits.hpp"
#include "retape/core/shape.hpp"

// The NEON of 32-bit ARM has no doubles, and treats subnormal numbers as zero.
#if defined(__aarch64__) && defined(__ARM_NEON)
#define RETAPE_HAS_NEON
#include <arm_neon.h>
#endif

// Code that depends on the target's vectors lies in a namespace that is named for them. Otherwise a
// program whose files have different -march flags would link one target's loops to another's
// helpers.
#if defined(__AVX512F__)
#define RETAPE_VECTOR_BYTES 64
#elif defined(__AVX__)
#define RETAPE_VECTOR_BYTES 32
#else
#define RETAPE_VECTOR_BYTES 16
#endif

#if defined(__AVX512BF16__) && defined(__AMX_BF16__)
#define RETAPE_VECTOR_NAMESPACE vectors_of_64_amx
#elif defined(__AVX512BF16__)
#define RETAPE_VECTOR_NAMESPACE vectors_of_64_bf16
#elif defined(__AVX512F__)
#define RETAPE_VECTOR_NAMESPACE vectors_of_64
#elif defined(__FMA__)
#define RETAPE_VECTOR_NAMESPACE vectors_of_32_fma
#elif defined(__AVX__)
#define RETAPE_VECTOR_NAMESPACE vectors_of_32
#elif defined(RETAPE_HAS_NEON)
#define RETAPE_VECTOR_NAMESPACE vectors_of_16_neon
#else
#define RETAPE_VECTOR_NAMESPACE vectors_of_16
#endif

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

inline constexpr Index vector_bytes = RETAPE_VECTOR_BYTES;
#ifdef RETAPE_HAS_NEON
inline constexpr Index vector_registers = 32;
#else
inline constexpr Index vector_registers = vector_bytes == 64 ? 32 : 16;
#endif

template <class C>
struct VectorOf {
  using Type [[gnu::vector_size(vector_bytes)]] = C;
};

template <class C>
using Vector = typename VectorOf<C>::Type;

template <class C>
inline constexpr Index vector_size = vector_bytes / static_cast<Index>(sizeof(C));

template <class C>
[[gnu::always_inline]] inline Vector<C> load_vector(const C* from) {
  Vector<C> values;
  std::memcpy(&values, from, sizeof values);
  return values;
}

template <class C>
[[gnu::always_inline]] inline void store_vector(Vector<C> values, C* to) {
  std::memcpy(to, &values, sizeof values);
}

/// Every lane gets the combination of all.
template <class C, Index span = vector_size<C> / 2, class Combine>
[[gnu::always_inline]] inline Vector<C> spread(Vector<C> x, const Combine& combine) {
  if constexpr (span == 0) {
    return x;
  } else {
    const Vector<C> other = [&]<Index... i>(std::integer_sequence<Index, i...>) -> Vector<C> {
      return __builtin_shufflevector(x, x, (i ^ span)...);
    }(std::make_integer_sequence<Index, vector_size<C>>{});
    return spread<C, span / 2>(combine(other, x), combine);
  }
}

template <class C>
[[gnu::always_inline]] inline Vector<C> spread_largest(Vector<C> x) {
  return spread<C>(x, [](Vector<C> a, Vector<C> b) { return a > b ? a : b; });
}

template <class C>
[[gnu::always_inline]] inline Vector<C> spread_sum(Vector<C> x) {
  return spread<C>(x, [](Vector<C> a, Vector<C> b) { return a + b; });
}

/// The largest of `least` and the vectors that hold `count` values. NaN is passed over.
template <class C>
[[gnu::always_inline]] inline C largest_of(const C* values, Index count, C least) {
  Vector<C> top = Vector<C>{} + least;
  for (Index i = 0; i < count; i += vector_size<C>) {
    const Vector<C> next = load_vector(values + i);
    top = next > top ? next : top;
  }
  return spread_largest<C>(top)[0];
}

/// The 64-bit products of the lanes' low halves. GCC does not find the instruction for them.
[[gnu::always_inline]] inline Vector<std::uint64_t> multiply_low_halves(Vector<std::uint64_t> a,
                                                                        Vector<std::uint64_t> b) {
#if defined(__AVX2__) && !defined(__clang__)
  Vector<std::uint64_t> product;
  asm("vpmuludq {%2, %1, %0|%0, %1, %2}" : "=v"(product) : "v"(a), "v"(b));
  return product;
#elif defined(RETAPE_HAS_NEON)
  return vmull_u32(vmovn_u64(a), vmovn_u64(b));
#else
  return (a & 0xFFFFFFFFU) * (b & 0xFFFFFFFFU);
#endif
}

/// Gives a[0], b[0], a[1], b[1] and so on, from the first or the second halves of the vectors.
template <class C, Index half>
[[gnu::always_inline]] inline Vector<C> interleave(Vector<C> a, Vector<C> b) {
  constexpr Index n = vector_size<C>;
  return [&]<Index... i>(std::integer_sequence<Index, i...>) -> Vector<C> {
    return __builtin_shufflevector(a, b, (half * n / 2 + i / 2 + i % 2 * n)...);
  }(std::make_integer_sequence<Index, n>{});
}

/// Transposes the square whose rows are `load(i)`, and calls `store(i, row)` with the new rows.
template <class C, class Load, class Store>
[[gnu::always_inline]] inline void transpose_vectors(const Load& load, const Store& store) {
  constexpr Index n = vector_size<C>;
  Vector<C> rows[n];   // NOLINT(*-avoid-c-arrays): std::array would drop the vector attribute
  Vector<C> mixed[n];  // NOLINT(*-avoid-c-arrays)
#pragma GCC unroll 16
  for (Index i = 0; i < n; ++i) rows[i] = load(i);
#pragma GCC unroll 4
  for (Index span = 1; span < n; span *= 2) {
#pragma GCC unroll 8
    for (Index i = 0; i < n / 2; ++i) {
      mixed[2 * i] = interleave<C, 0>(rows[i], rows[i + n / 2]);
      mixed[2 * i + 1] = interleave<C, 1>(rows[i], rows[i + n / 2]);
    }
#pragma GCC unroll 16
    for (Index i = 0; i < n; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (Index i = 0; i < n; ++i) store(i, rows[i]);
}

template <class C>
[[gnu::noinline]] void transpose_square(const C* from, Index from_row_stride, C* to,
                                        Index to_row_stride) {
  transpose_vectors<C>([=](Index i) { return load_vector(from + i * from_row_stride); },
                       [=](Index i, Vector<C> row) { store_vector(row, to + i * to_row_stride); });
}

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
