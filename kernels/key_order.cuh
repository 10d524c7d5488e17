// cuDNN can only hide the end of a sequence, and the host cannot see a mask without waiting. But
// attention does not care for the order of its keys, so the visible ones are moved to the front.
#pragma once

#include "retape/kernels/row.cuh"

namespace retape::detail::kernels {

struct KeyOrder {
  Index batch;
  Index keys;
  std::int32_t* places;  ///< [batch, keys]: where each key goes, complemented for padding
};

/// Each warp takes a sequence. A sequence with no visible key gets a key of zeros, which gives
/// zeros.
template <class Length>
__global__ void __launch_bounds__(block_size)
    order_keys(KeyOrder order, const bool* padded, Index batch_stride, Index key_stride,
               Length queries, Length* query_lengths, Length* key_lengths) {
  const Index sequence = row_index();
  if (sequence >= order.batch) return;
  int seen = 0;
  for (Index first = 0; first < order.keys; first += warp_size) {
    const Index key = first + threadIdx.x;
    const bool visible = key < order.keys && !padded[sequence * batch_stride + key * key_stride];
    const unsigned visible_lanes = __ballot_sync(all_lanes, visible);
    const int before = seen + __popc(visible_lanes & ((1U << threadIdx.x) - 1));
    if (key < order.keys) {
      order.places[sequence * order.keys + key] =
          visible ? before : ~static_cast<std::int32_t>(order.keys - 1 - (key - before));
    }
    seen += __popc(visible_lanes);
  }
  if (threadIdx.x > 0) return;
  query_lengths[sequence] = queries;
  key_lengths[sequence] = seen > 0 ? seen : 1;
}

/// Copies [batch, keys, heads, width] into that order, or `back` from it. Padding becomes zeros.
template <class T>
struct MoveKeys {
  static constexpr int n = lanes<T>;
  KeyOrder order;
  Index heads;
  Index width;
  Index steps[3];  ///< of `from`
  bool back;
  const T* from;
  T* to;

  __device__ void operator()(Index pack) const {
    const Index row = pack * n / (heads * width);
    const Index within = pack * n - row * heads * width;
    const Index sequence = row / order.keys;
    const Index key = row - sequence * order.keys;
    const std::int32_t code = order.places[row];
    const Index place = code < 0 ? ~code : code;
    const T* source = from + sequence * steps[0] + (back ? place : key) * steps[1] +
                      within / width * steps[2] + within % width;
    store(to + (sequence * order.keys + (back ? key : place)) * heads * width + within,
          code < 0 ? Pack<T, n>{} : load<n>(source));
  }
};

}  // namespace retape::detail::kernels
