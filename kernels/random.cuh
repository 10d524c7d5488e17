// Element i takes the same words of a Philox draw as on the CPU, so masks agree across devices.
#pragma once

#include "retape/core/philox.hpp"
#include "retape/kernels/walk.cuh"

namespace retape::detail::kernels {

/// Words [first, first + n) of a draw.
template <int n>
__device__ __forceinline__ Pack<std::uint32_t, n> random_words(RandomDraw draw, Index first) {
  constexpr int blocks = (n + 6) / 4;
  const auto skip = static_cast<int>(first & 3);
  Pack<std::uint32_t, 4 * blocks> words{};
#pragma unroll
  for (int k = 0; k < blocks; ++k) {
    if (4 * k >= skip + n) break;
    const PhiloxBlock block = philox(draw, static_cast<std::uint64_t>(first >> 2) + k);
    words[4 * k] = block.a;
    words[4 * k + 1] = block.b;
    words[4 * k + 2] = block.c;
    words[4 * k + 3] = block.d;
  }
  // Indexing by `skip` would move the words from registers to memory.
  if (skip == 0) return make_pack<n>([&](int i) { return words[i]; });
  return make_pack<n>([&](int i) {
    return pick(skip == 1, words[i + 1], pick(skip == 2, words[i + 2], words[i + 3]));
  });
}

/// The factors by which dropout multiplies elements [first, first + n).
template <class C, int n>
__device__ __forceinline__ Pack<C, n> dropout_factors(const DropoutMask& mask, Index first) {
  const auto words = random_words<n>(mask.draw, first);
  return make_pack<n>([&, scale = static_cast<C>(mask.scale)](int i) {
    return pick(words[i] >= mask.threshold, scale, C{0});
  });
}

/// The third operand is only an offset: the element's place in the mask.
template <class T>
struct Dropout {
  using C = Wide<T>;
  static constexpr int operands = 3;
  DropoutMask mask;
  const T* x;
  T* out;

  template <int n>
  __device__ __forceinline__ void run(const Place<operands>& place) const {
    const auto values = load_wide<n>(x + place.offsets[0]);
    const auto factors = n > 1 && place.repeats(2)
                             ? repeated<n>(dropout_factors<C, 1>(mask, place.offsets[2])[0])
                             : dropout_factors<C, n>(mask, place.offsets[2]);
    store(out + place.offsets[1], make_pack<n>([&](int i) { return values[i] * factors[i]; }));
  }
};

/// out = residual + dropout(out), for contiguous elements. The residual may be null.
template <class T>
struct DropAndAdd {
  using C = Wide<T>;
  static constexpr int operands = 2;
  DropoutMask mask;
  const T* residual;
  T* out;

  template <int n>
  __device__ __forceinline__ void run(const Place<operands>& place) const {
    const Index at = place.offsets[0];
    const auto values = load_wide<n>(out + at);
    const auto factors = mask.threshold > 0 ? dropout_factors<C, n>(mask, at) : repeated<n>(C{1});
    const auto added = residual != nullptr ? load_wide<n>(residual + at) : repeated<n>(C{0});
    store(out + at, make_pack<n>([&](int i) { return values[i] * factors[i] + added[i]; }));
  }
};

template <class T, class Distribution>
struct Sample {
  RandomDraw draw;
  T* out;

  __device__ void operator()(Index i) const {
    const auto words = random_words<2>(draw, 2 * i);
    out[i] = convert<T>(Distribution{}(words[0], words[1]));
  }
};

template <class T>
struct SampleIntegers {
  RandomDraw draw;
  std::uint64_t start;
  std::uint64_t range;
  T* out;

  __device__ void operator()(Index i) const {
    out[i] = static_cast<T>(start + random_below(draw, static_cast<std::uint64_t>(i), range));
  }
};

}  // namespace retape::detail::kernels
