// Loops in blocks of a fixed number of lanes. Compilers vectorise them at -O2, and the order of
// every sum is the one written here.
#pragma once

#include <algorithm>
#include <array>

#include "retape/core/fold.hpp"
#include "retape/core/shape.hpp"

// The next loop's iterations are independent. Unrolling it first would hide that from GCC.
#ifdef __clang__
#define RETAPE_LANES _Pragma("clang loop unroll(disable)")
#elif defined(__CUDACC__)
#define RETAPE_LANES _Pragma("GCC ivdep")
#else
#define RETAPE_LANES _Pragma("GCC ivdep") _Pragma("GCC unroll 1")
#endif

namespace retape::detail::cpu {

inline constexpr Index lanes = 16;

/// Calls `body(i)` for each i below `count`, a multiple of `lanes`.
template <class Body>
[[gnu::always_inline]] inline void for_whole_blocks(Index count, const Body& body) {
  for (Index block = 0; block < count; block += lanes) {
    RETAPE_LANES
    for (Index lane = 0; lane < lanes; ++lane) body(block + lane);
  }
}

template <class Body>
[[gnu::always_inline]] inline void for_lanes(Index count, const Body& body) {
  const Index whole = count / lanes * lanes;
  for_whole_blocks(whole, body);
  for (Index i = whole; i < count; ++i) body(i);
}

template <Index width, class C, class Combine>
[[gnu::always_inline]] inline C fold_halves(std::array<C, lanes>& partial, const Combine& combine) {
  if constexpr (width == 0) {
    return partial[0];
  } else {
    RETAPE_LANES
    for (Index lane = 0; lane < width; ++lane) {
      partial[lane] = combine(partial[lane], partial[lane + width]);
    }
    return fold_halves<width / 2>(partial, combine);
  }
}

template <class C, class Term, class Combine>
[[gnu::always_inline]] inline C fold_lanes(Index count, C identity, const Term& term,
                                           const Combine& combine) {
  std::array<C, lanes> partial;
  RETAPE_LANES  // one wide store, which a wide load can follow without a stall
      for (Index lane = 0; lane < lanes; ++lane) partial[lane] = identity;
  const Index whole = count / lanes * lanes;
  for (Index block = 0; block < whole; block += lanes) {
    RETAPE_LANES
    for (Index lane = 0; lane < lanes; ++lane) {
      partial[lane] = combine(partial[lane], term(block + lane));
    }
  }
  C result = fold_halves<lanes / 2>(partial, combine);
  for (Index i = whole; i < count; ++i) result = combine(result, term(i));
  return result;
}

/// Sums integers, or a `count` of terms that is known to be at most `longest_plain_sum`.
template <class C, class Term>
[[gnu::always_inline]] inline C sum_block(Index count, const Term& term) {
  return fold_lanes(count, C{0}, term, [](C a, C b) { return a + b; });
}

/// This is not inlined, since its loop over blocks would slow down the callers' short rows.
template <class C, class Term>
[[gnu::noinline, gnu::flatten]] C sum_blocks(Index count, Term term) {
  LongSum<C> total = 0;
  for (Index first = 0; first < count; first += longest_plain_sum) {
    total += sum_block<C>(std::min(longest_plain_sum, count - first),
                          [&](Index i) { return term(first + i); });
  }
  return static_cast<C>(total);
}

/// Sums in blocks, so that the error does not grow with `count`.
template <class C, class Term>
[[gnu::always_inline]] inline C sum_lanes(Index count, const Term& term) {
  return count <= longest_plain_sum ? sum_block<C>(count, term) : sum_blocks<C>(count, term);
}

}  // namespace retape::detail::cpu
