// Vectors that are read from, or written to, 16-bit elements. Compilers vectorise such loops at
// half the width, so the CPU's own instructions are named where the target has them.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "retape/core/dtype.hpp"
#include "retape/cpu/simd.hpp"
#include "retape/cpu/vector.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#endif

namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE {

// NOLINTBEGIN(portability-simd-intrinsics)
// The forms with a mask stand for the plain ones, in which GCC 12 finds false uninitialised values.
#ifdef __AVX512F__
inline constexpr __mmask16 all_lanes = 0xFFFF;
#endif

/// Reads one vector of the wide type.
template <class T>
[[gnu::always_inline]] inline Vector<Wide<T>> load_wide(const T* from) {
  if constexpr (!Half<T>) {
    return load_vector(from);
#if defined(__AVX512F__)
  } else if constexpr (std::same_as<T, bf16>) {
    const __m256i bits = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from));
    return Vector<float>(Vector<std::uint32_t>(_mm512_maskz_cvtepu16_epi32(all_lanes, bits))
                         << 16U);
  } else {
    return _mm512_maskz_cvtph_ps(all_lanes,
                                 _mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#elif defined(__AVX2__) && defined(__F16C__)
  } else if constexpr (std::same_as<T, bf16>) {
    const __m128i bits = _mm_loadu_si128(reinterpret_cast<const __m128i*>(from));
    return Vector<float>(Vector<std::uint32_t>(_mm256_cvtepu16_epi32(bits)) << 16U);
  } else {
    return _mm256_cvtph_ps(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#elif defined(RETAPE_HAS_NEON)
  } else {
    uint16x4_t bits;
    std::memcpy(&bits, from, sizeof bits);
    if constexpr (std::same_as<T, bf16>) return vreinterpretq_f32_u32(vshll_n_u16(bits, 16));
    return vcvt_f32_f16(vreinterpret_f16_u16(bits));
#else
  } else {
    std::array<float, vector_size<float>> values;
    for (Index i = 0; i < vector_size<float>; ++i) values[i] = from[i];
    return load_vector(values.data());
#endif
  }
}

/// Rounds one vector to T, and writes it. A CPU with bf16 units makes subnormal bf16 values zero.
template <class T>
[[gnu::always_inline]] inline void store_rounded(Vector<Wide<T>> values, T* to) {
  if constexpr (!Half<T>) {
    store_vector(values, to);
#ifdef __AVX512BF16__
  } else if constexpr (std::same_as<T, bf16>) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to), __m256i(_mm512_cvtneps_pbh(values)));
#endif
#if defined(__AVX512F__)
  } else if constexpr (std::same_as<T, fp16>) {
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                        _mm512_maskz_cvtps_ph(all_lanes, values, _MM_FROUND_TO_NEAREST_INT));
#elif defined(__AVX2__) && defined(__F16C__)
  } else if constexpr (std::same_as<T, fp16>) {
    _mm_storeu_si128(reinterpret_cast<__m128i*>(to),
                     _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
#elif defined(RETAPE_HAS_NEON)
  } else if constexpr (std::same_as<T, fp16>) {
    const float16x4_t rounded = vcvt_f16_f32(values);
    std::memcpy(static_cast<void*>(to), &rounded, sizeof rounded);
#endif
  } else {
    std::array<float, vector_size<float>> wide;
    store_vector(values, wide.data());
    for (Index i = 0; i < vector_size<float>; ++i) to[i] = T(wide[i]);
  }
}

/// Reads at most one vector's bytes, and fills the vector up with zeros.
[[gnu::always_inline]] inline Vector<std::uint32_t> load_bytes(const void* from, Index bytes) {
#ifdef __AVX512BW__
  const __mmask64 wanted = bytes >= 64 ? ~0ULL : (1ULL << static_cast<unsigned>(bytes)) - 1;
  return Vector<std::uint32_t>(_mm512_maskz_loadu_epi8(wanted, from));
#else
  Vector<std::uint32_t> words{};
  std::memcpy(&words, from, static_cast<std::size_t>(std::min(bytes, vector_bytes)));
  return words;
#endif
}

/// Writes the first bytes of a vector, which are fewer than all.
[[gnu::always_inline]] inline void store_bytes(Vector<std::uint32_t> words, Index bytes, void* to) {
#ifdef __AVX512BW__
  _mm512_mask_storeu_epi8(to, (1ULL << static_cast<unsigned>(bytes)) - 1, __m512i(words));
#else
  std::memcpy(to, &words, static_cast<std::size_t>(bytes));
#endif
}
// NOLINTEND(portability-simd-intrinsics)

/// Reads no more than `count` elements, which must not be negative. Zeros take the others' place.
template <class T>
[[gnu::always_inline]] inline Vector<Wide<T>> load_wide(const T* from, Index count) {
  if (count >= vector_size<Wide<T>>) [[likely]] {
    return load_wide(from);
  }
  const Vector<std::uint32_t> bytes = load_bytes(from, count * Index{sizeof(T)});
  std::array<T, vector_size<T>> padded;
  std::memcpy(padded.data(), &bytes, sizeof bytes);
  return load_wide(padded.data());
}

/// Writes no more than `count` elements.
template <class T>
[[gnu::always_inline]] inline void store_rounded(Vector<Wide<T>> values, Index count, T* to) {
  if (count >= vector_size<Wide<T>>) [[likely]] {
    return store_rounded(values, to);
  }
  std::array<T, vector_size<T>> rounded{};
  store_rounded(values, rounded.data());
  Vector<std::uint32_t> bytes;
  std::memcpy(&bytes, rounded.data(), sizeof bytes);
  store_bytes(bytes, count * Index{sizeof(T)}, to);
}

/// Calls `body(i, left)` for each vector of C in `count` elements, where `left` says how many
/// elements it may touch. For all but the last vector, the compiler knows that it is whole.
template <class C, class Body>
[[gnu::always_inline]] inline void for_vectors(Index count, const Body& body) {
  Index i = 0;
  for (; i + vector_size<C> <= count; i += vector_size<C>) body(i, vector_size<C>);
  if (i < count) body(i, count - i);
}

/// Applies a function of numbers to each lane. The compiler vectorises it again.
template <class C, class Function, class... Vectors>
[[gnu::always_inline]] inline Vector<C> map_lanes(const Function& function, Vectors... vectors) {
  std::array<C, vector_size<C>> results;
  RETAPE_LANES
  for (Index i = 0; i < vector_size<C>; ++i) results[i] = function(vectors[i]...);
  return load_vector(results.data());
}

}  // namespace retape::detail::cpu::inline RETAPE_VECTOR_NAMESPACE
