// The op table's convolutions, poolings, interpolations and detection losses.
#pragma once

#include "support/op_table_row.hpp"

namespace op_table {

template <class T, class D>
void add_convolutions(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  using None = rt::Tensor<T, D>;

  t.add("conv2d", "2x2x4x3 3x2x3x2 3 | 0x2x2x2 1x2x3x3 1 | 1x0x2x2 2x0x3x3 2",
        [](X x, X w, X b) { return rt::conv2d(x, w, b, {.padding = 1}); });
  t.add("conv2d/pointwise", "2x3x2x2 2x3x1x1 2", [](X x, X w, X b) { return rt::conv2d(x, w, b); });
  t.add("conv2d/spread", "1x4x4x4 4x2x2x2", [](X x, X w) {
    return rt::conv2d(x, w, None(),
                      {.stride = {2, 1},
                       .padding = {1, 0},
                       .dilation = {1, 2},
                       .groups = 2,
                       .channels_last = true});
  });
  t.add("conv_transpose2d", "2x2x2x3 2x3x2x2 3 | 0x2x1x1 2x1x2x2 1",
        [](X x, X w, X b) { return rt::conv_transpose2d(x, w, b, {.stride = 2}); });
  t.add("conv_transpose2d/spread", "1x3x2x4 4x1x3x2", [](X x, X w) {
    return rt::conv_transpose2d(x, w, None(),
                                {.stride = {2, 1},
                                 .padding = {1, 0},
                                 .output_padding = {1, 0},
                                 .groups = 2,
                                 .dilation = {1, 2},
                                 .channels_last = true});
  });
}

template <class T, class D>
void add_resamplings(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  using enum rt::Interpolation;

  t.add("max_pool2d", "2x2x5x4 | 0x1x2x2", [](X x) { return rt::max_pool2d(x, 2); });
  t.add("max_pool2d/overlapping", "1x6x4x2", [](X x) {
    return rt::max_pool2d(x, 3,
                          {.stride = 2, .padding = 1, .ceil_mode = true, .channels_last = true});
  });
  t.add("avg_pool2d", "1x2x6x5 | 0x1x3x3", [](X x) {
    return rt::avg_pool2d(x, {3, 2}, {.stride = 2, .padding = 1, .ceil_mode = true});
  });
  t.add("avg_pool2d/unpadded", "1x4x3x2", [](X x) {
    return rt::avg_pool2d(
        x, 3, {.stride = 1, .padding = 1, .count_include_pad = false, .channels_last = true});
  });
  t.add("adaptive_avg_pool2d", "1x2x5x2", [](X x) { return rt::adaptive_avg_pool2d(x, 3); });
  t.add("interpolate", "1x2x3x5 | 0x1x2x2", [](X x) { return rt::interpolate(x, {7, 3}); });
  t.add("interpolate/bilinear", "1x3x5x2",
        [](X x) { return rt::interpolate(x, {7, 3}, {bilinear, false, true}); });
  t.add("interpolate/bicubic", "1x3x5x2",
        [](X x) { return rt::interpolate(x, {7, 3}, {bicubic, false, true}); });
  t.add("interpolate/bilinear_corners", "1x2x3x5",
        [](X x) { return rt::interpolate(x, {7, 3}, {bilinear, true}); });
  t.add("interpolate/bicubic_corners", "1x2x3x5",
        [](X x) { return rt::interpolate(x, {7, 3}, {bicubic, true}); });
}

template <class T, class D>
void add_images(Table<T, D>& t) {
  using X = const rt::Tensor<T, D>&;
  add_convolutions(t);
  add_resamplings(t);
  t.add("sigmoid_focal_loss", "3x4 3x4 | 0x2 0x2",
        [](X x, X y) { return rt::sigmoid_focal_loss(x, rt::sigmoid(y).eval()); });
  t.add(
      "generalized_box_iou_loss", "6x4 6x4 | 0x4 0x4",
      [](X a, X b) {
        const auto from_sizes = [](X x) {
          return rt::concat({x.narrow(1, 0, 2), (x.narrow(1, 0, 2) + x.narrow(1, 2, 2)).eval()}, 1);
        };
        return rt::generalized_box_iou_loss(from_sizes(a), from_sizes(b));
      },
      positive);
}

}  // namespace op_table
