// What the host may want to know of a tensor, without downloading it.
#pragma once

#include "retape/core/byte_digest.hpp"
#include "retape/kernels/table.cuh"

namespace retape::detail::kernels {

template <class T>
struct FindNan {
  const T* x;
  unsigned* found;

  __device__ void operator()(Index i) const {
    if (is_nan(convert<Wide<T>>(x[i]))) atomicCAS(found, 0U, 1U);
  }
};

template <class Sum>
struct Digested {
  const std::uint8_t* bytes;
  Sum* total;
};

/// The table counts bytes. Each block adds its piece's terms to the total of its tensor.
template <class Sum>
__global__ void __launch_bounds__(block_size) digest(Table<Digested<Sum>> table) {
  Sum sum = 0;
  Sum* total = nullptr;  // the first thread always has a share, and so learns it
  table.template for_each<16>([&]<int n>(const Digested<Sum>& item, Lanes<n>, Index at) {
    total = item.total;
    if constexpr (n == 1) {
      sum += digest_term(item.bytes[at], at);
    } else {
      const auto words = load<2>(reinterpret_cast<const std::uint64_t*>(item.bytes + at));
      sum += digest_term(words[0], at / 8) + digest_term(words[1], at / 8 + 1);
    }
  });
  sum = sum_across_row(sum);
  if (threadIdx.x == 0) atomicAdd(total, sum);
}

}  // namespace retape::detail::kernels
