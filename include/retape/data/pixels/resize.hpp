// Antialiased resizing that rounds as Pillow does, since Pillow made the pixels that published
// models were trained on. libvips' kernels and pixel centres differ from it; see docs/images.md.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <vector>

#include "retape/core/shape.hpp"
#include "retape/data/pixels/image.hpp"

namespace retape::detail {

inline constexpr int resize_weight_bits = 22;
inline constexpr std::int32_t resize_half = 1 << (resize_weight_bits - 1);

inline std::uint8_t resized_byte(std::int32_t sum) {
  return static_cast<std::uint8_t>(std::clamp(sum >> resize_weight_bits, 0, 255));
}

/// The filter's weight at a distance: a triangle, or the Catmull-Rom cubic.
inline double resize_kernel(data::Resample resample, double distance) {
  const double x = std::abs(distance);
  if (resample == data::Resample::bilinear) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (x - 1) * (x - 2) * (x - 2) : 0;
}

/// Along one axis, the input pixels that make up each output pixel, and their weights.
struct ResizeTaps {
  struct Run {
    Index first = 0;  ///< counted from `begin`
    Index count = 0;
    Index weights_at = 0;
  };
  std::vector<Run> runs;
  std::vector<std::int32_t> weights;
  Index begin = 0;  ///< the runs cover the inputs in [begin, end)
  Index end = 0;

  /// Computes the taps of outputs [start, start + count) of a line that is resized from `from` to
  /// `to` pixels. Outputs that lie outside the line get no taps, so they are black.
  ResizeTaps(Index from, Index to, Index start, Index count, data::Resample resample)
      : runs(count) {
    const double step = static_cast<double>(from) / static_cast<double>(to);
    const double stretch = std::max(step, 1.0);
    const double reach = stretch * (resample == data::Resample::bilinear ? 1 : 2);
    std::vector<double> exact;
    for (Index i = std::max<Index>(start, 0); i < std::min(start + count, to); ++i) {
      const double centre = (static_cast<double>(i) + 0.5) * step;
      const Index first = std::max<Index>(std::llround(centre - reach), 0);
      end = std::min<Index>(std::llround(centre + reach), from);
      if (weights.empty()) begin = first;
      runs[i - start] = {first - begin, end - first, std::ssize(weights)};
      exact.clear();
      double total = 0;
      for (Index j = first; j < end; ++j) {
        exact.push_back(resize_kernel(resample, (static_cast<double>(j) + 0.5 - centre) / stretch));
        total += exact.back();
      }
      for (const double weight : exact) {
        weights.push_back(std::lround(weight / total * (1 << resize_weight_bits)));
      }
    }
  }
};

/// Resizes `rows` rows, which start `stride` bytes apart, along their length.
template <int channels>
std::vector<std::uint8_t> resize_across(const std::uint8_t* input, Index stride, Index rows,
                                        const ResizeTaps& taps) {
  std::vector<std::uint8_t> output(rows * taps.runs.size() * channels);
  std::uint8_t* out = output.data();
  for (Index y = 0; y < rows; ++y) {
    for (const ResizeTaps::Run& run : taps.runs) {
      const std::uint8_t* in = input + y * stride + run.first * channels;
      const std::int32_t* weights = taps.weights.data() + run.weights_at;
      std::array<std::int32_t, channels> sums{};
      for (Index k = 0; k < run.count; ++k) {
        for (int c = 0; c < channels; ++c) sums[c] += weights[k] * in[k * channels + c];
      }
      for (const std::int32_t sum : sums) *out++ = resized_byte(sum + resize_half);
    }
  }
  return output;
}

/// Resizes the columns of rows that are `length` bytes long and start `stride` bytes apart.
inline std::vector<std::uint8_t> resize_down(const std::uint8_t* input, Index stride, Index length,
                                             const ResizeTaps& taps) {
  std::vector<std::uint8_t> output(taps.runs.size() * length);
  std::uint8_t* out = output.data();
  std::vector<std::int32_t> row(length);
  std::int32_t* sums = row.data();
  for (const ResizeTaps::Run& run : taps.runs) {
    std::fill_n(sums, length, resize_half);
    for (Index k = 0; k < run.count; ++k) {
      const std::uint8_t* in = input + (run.first + k) * stride;
      const std::int32_t weight = taps.weights[run.weights_at + k];
      for (Index x = 0; x < length; ++x) sums[x] += weight * in[x];
    }
    out = std::transform(sums, sums + length, out, resized_byte);
  }
  return output;
}

/// Cuts `source` from the image, resizes it to height x width, and returns `window` of that, which
/// may overhang. Only the window is computed.
inline data::Image resize_image(const data::Image& image, const PixelBox& source, Index height,
                                Index width, const PixelBox& window, data::Resample resample) {
  const ResizeTaps down(source.height, height, window.top, window.height, resample);
  const ResizeTaps across(source.width, width, window.left, window.width, resample);
  const auto pass_across = image.channels == 1 ? resize_across<1> : resize_across<3>;
  const Index stride = image.width * image.channels;
  const std::uint8_t* corner = image.pixels.data() + (source.top + down.begin) * stride +
                               (source.left + across.begin) * image.channels;

  data::Image result{window.height, window.width, image.channels, {}};
  // Each pass rounds, so the order of the passes changes the result. This order is Pillow 13's, and
  // keeps the intermediate image small.
  if (source.height - height > std::max<Index>(2 * (source.width - width), 0)) {
    const Index length = (across.end - across.begin) * image.channels;
    const std::vector<std::uint8_t> half = resize_down(corner, stride, length, down);
    result.pixels = pass_across(half.data(), length, window.height, across);
  } else {
    const Index length = window.width * image.channels;
    const std::vector<std::uint8_t> half =
        pass_across(corner, stride, down.end - down.begin, across);
    result.pixels = resize_down(half.data(), length, length, down);
  }
  return result;
}

}  // namespace retape::detail
