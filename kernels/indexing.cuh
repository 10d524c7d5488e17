// Gathers and scatters along the middle axis of [outer, size, inner]. The host does not wait for
// the check of the indices, so every kernel passes over those that are out of range.
#pragma once

#include "retape/kernels/threads.cuh"

namespace retape::detail::kernels {

__device__ __forceinline__ bool inside(Index index, Index size) {
  return index >= 0 && index < size;
}

/// The first check that found an index out of range. Checks are numbered from 1.
struct IndexFault {
  unsigned long long check;
  Index index;
};

/// No check has this number. With a rank added, it stands for a fault on that rank.
inline constexpr unsigned long long fault_of_rank = 1ULL << 63U;

/// Makes the first fault among all ranks' records this rank's own, unless it has one.
struct AdoptFault {
  const IndexFault* all;
  int ranks;
  IndexFault* own;

  __device__ void operator()(Index /*only*/) const {
    for (int rank = 0; rank < ranks && own->check == 0; ++rank) {
      if (all[rank].check == 0) continue;
      *own = all[rank];
      if (own->check < fault_of_rank) own->check = fault_of_rank + rank;
    }
  }
};

struct CheckIndices {
  const Index* indices;
  Index limit;
  bool ignores;
  Index ignored;
  unsigned long long number;
  IndexFault* fault;

  __device__ void operator()(Index i) const {
    const Index index = indices[i];
    if (inside(index, limit) || (ignores && index == ignored)) return;
    if (atomicCAS(&fault->check, 0ULL, number) == 0) fault->index = index;
  }
};

/// Indices [outer, count, inner], each of which names an element of [outer, size, inner].
struct IndexMap {
  AxisSplit split;
  Index count;
  const Index* indices;

  /// Gives -1 if the index is out of range.
  __device__ Index target(Index at) const {
    const Index index = indices[at];
    if (!inside(index, split.size)) return -1;
    return (at / split.inner / count * split.size + index) * split.inner + at % split.inner;
  }
};

template <class T>
struct Gather {
  IndexMap map;
  const T* x;
  T* out;

  __device__ void operator()(Index at) const {
    const Index target = map.target(at);
    out[at] = target >= 0 ? x[target] : T{};
  }
};

/// Adds in no fixed order.
template <class T, class Out>
struct ScatterAtomically {
  IndexMap map;
  const T* source;
  Out* out;

  __device__ void operator()(Index at) const {
    const Index target = map.target(at);
    if (target >= 0) atomicAdd(out + target, convert<Out>(source[at]));
  }
};

/// `order` sorts each line's indices, as [outer, inner, count]. The first of equal indices applies
/// them all, in their own order.
template <bool add, class T, class Out>
struct ScatterInOrder {
  IndexMap map;
  const Index* order;
  const T* source;
  Out* out;

  __device__ void operator()(Index sorted) const {
    const Index line = sorted / map.count;
    const auto at = [&, inner = map.split.inner](Index k) {
      return (line / inner * map.count + order[k]) * inner + line % inner;
    };
    const Index index = map.indices[at(sorted)];
    const Index target = map.target(at(sorted));
    if (target < 0 || (sorted > line * map.count && map.indices[at(sorted - 1)] == index)) return;
    Out value = out[target];
    for (Index k = sorted; k < (line + 1) * map.count && map.indices[at(k)] == index; ++k) {
      if constexpr (add) {
        value += convert<Out>(source[at(k)]);
      } else {
        value = source[at(k)];
      }
    }
    out[target] = value;
  }
};

}  // namespace retape::detail::kernels
