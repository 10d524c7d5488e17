// Whole rows by index. Backward goes through the indices in sorted order, so it needs no atomics
// and is always deterministic. Threads take short stretches of that order, so that a token which
// fills half the batch holds nobody up.
#pragma once

#include "retape/core/fold.hpp"
#include "retape/kernels/indexing.cuh"

namespace retape::detail::kernels {

/// out[o, j, :] = x[o, indices[j], :]
template <int n, class T>
struct SelectRows {
  AxisSplit split;
  Index count;
  const T* x;
  const Index* indices;
  T* out;

  __device__ void operator()(Index pack) const {
    const Index row = pack * n / split.inner;
    const Index column = pack * n - row * split.inner;
    const Index outer = split.outer == 1 ? 0 : row / count;
    const Index index = indices[row - outer * count];
    store(out + pack * n, inside(index, split.size)
                              ? load<n>(x + (outer * split.size + index) * split.inner + column)
                              : Pack<T, n>{});
  }
};

inline constexpr Index stretch_length = 16;

/// out[o, indices[j], :] += source[o, j, :], with a thread per pack of [outer, stretches, inner].
/// A run of equal indices is added by the stretch in which it starts. Later stretches leave their
/// parts of it in `carries`, for the second launch, with `finish` set.
template <int n, class T>
struct AddRows {
  using C = Wide<T>;
  AxisSplit split;
  Index count;
  Index stretches;
  const T* source;
  const Index* indices;
  const Index* order;
  Index skipped;
  C* carries;
  C* out;
  bool finish;

  __device__ void operator()(Index pack) const {
    const Index column = pack * n % split.inner;
    const Index outer = pack * n / split.inner / stretches;
    const Index first = pack * n / split.inner % stretches * stretch_length;
    Pack<C, n> sum{};
    const auto deliver = [&](Index index) {
      if (index == skipped || !inside(index, split.size)) return;
      add_to(out + (outer * split.size + index) * split.inner + column, sum);
    };

    const Index index = sorted(first);
    bool carried = continues(first, index);
    if (finish) {
      if (!carried || index == skipped || continues(first - stretch_length, index)) return;
      Index parts = 1;  // found first, so that the loads below do not wait for each other
      for (Index most = (count - first - 1) / stretch_length + 1; parts < most;) {
        const Index middle = (parts + most) / 2;
        if (sorted(first + middle * stretch_length) == index) {
          parts = middle + 1;
        } else {
          most = middle;
        }
      }
      Pack<LongSum<C>, n> total{};
#pragma unroll 4
      for (Index k = 0; k < parts; ++k) {
        const auto carry = load<n>(carries + pack * n + k * split.inner);
        total = make_pack<n>([&](int i) { return total[i] + carry[i]; });
      }
      sum = converted<C>(total);
      return deliver(index);
    }
    const Index end = least(first + stretch_length, count);
    for (Index at = first; at < end; ++at) {
      const auto values = load_wide<n>(source + (outer * count + order[at]) * split.inner + column);
      sum = make_pack<n>([&](int i) { return sum[i] + values[i]; });
      if (at + 1 < end && sorted(at + 1) == sorted(at)) continue;
      if (carried) {
        store(carries + pack * n, sum);
      } else {
        deliver(sorted(at));
      }
      carried = false;
      sum = {};
    }
  }

  __device__ Index sorted(Index at) const { return indices[order[at]]; }

  /// Whether a run of `index` goes on at this place.
  __device__ bool continues(Index at, Index index) const {
    return at > 0 && at < count && sorted(at) == index && sorted(at - 1) == index;
  }
};

}  // namespace retape::detail::kernels
