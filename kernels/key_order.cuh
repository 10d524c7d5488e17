// cuDNN can only hide the end of a sequence, and the host cannot see a mask without waiting. But
// attention does not care for the order of its keys, so the visible ones are moved to the front.
#pragma once

#include "retape/kernels/row.cuh"

namespace retape::detail::kernels {

struct KeyOrder {
  Index batch;
  Index keys;
  std::int32_t* sources;  ///< [batch, keys]: the key at each place, complemented for padding
};

/// Each warp takes a sequence. A sequence with no visible key gets a key of zeros, which gives
/// zeros.
template <class Length>
__global__ void __launch_bounds__(block_size)
    order_keys(KeyOrder order, const bool* padded, Index batch_stride, Index key_stride,
               Length* key_lengths) {
  const Index sequence = row_index();
  if (sequence >= order.batch) return;
  int seen = 0;
  for (Index first = 0; first < order.keys; first += warp_size) {
    const Index key = first + threadIdx.x;
    const bool visible = key < order.keys && !padded[sequence * batch_stride + key * key_stride];
    const unsigned visible_lanes = __ballot_sync(all_lanes, visible);
    const int before = seen + __popc(visible_lanes & ((1U << threadIdx.x) - 1));
    if (key < order.keys) {
      const Index place = visible ? before : order.keys - 1 - (key - before);
      order.sources[sequence * order.keys + place] =
          static_cast<std::int32_t>(visible ? key : ~key);
    }
    seen += __popc(visible_lanes);
  }
  if (threadIdx.x == 0) key_lengths[sequence] = seen > 0 ? seen : 1;
}

/// Rows of `width` elements, which lie `step` apart in `from` and side by side in `to`.
template <class T>
struct MovedRows {
  const T* from;
  Index step;
  Index width;
  T* to;  ///< null if these rows are not wanted
};

/// Copies keys and values into that order, or `back` from it. Padding becomes zeros.
template <class T>
struct MoveKeys {
  static constexpr int n = lanes<T>;
  KeyOrder order;
  MovedRows<T> keys;
  MovedRows<T> values;
  bool back;

  __device__ void operator()(Index pack) const {
    const Index place = pack * n / (keys.width + values.width);
    const Index within = pack * n - place * (keys.width + values.width);
    const MovedRows<T>& rows = within < keys.width ? keys : values;
    if (rows.to == nullptr) return;
    const Index column = within < keys.width ? within : within - keys.width;
    const std::int32_t source = order.sources[place];
    const Index key = place - place % order.keys + (source < 0 ? ~source : source);
    store(
        rows.to + (back ? key : place) * rows.width + column,
        source < 0 ? Pack<T, n>{} : load<n>(rows.from + (back ? place : key) * rows.step + column));
  }
};

}  // namespace retape::detail::kernels
