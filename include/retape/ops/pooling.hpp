// Max pooling and average pooling of images.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <tuple>

#include "retape/core/bits.hpp"
#include "retape/ops/resampling.hpp"

namespace retape {

struct MaxPool2dOptions {
  /// By default the kernel's size.
  std::optional<Size2d> stride{};
  Size2d padding = 0;
  /// Keeps a last window that hangs over the edge.
  bool ceil_mode = false;
  /// The input and the result are [batch, height, width, channels].
  bool channels_last = false;
};

struct AvgPool2dOptions {
  std::optional<Size2d> stride{};
  Size2d padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  bool channels_last = false;
};

struct AdaptivePool2dOptions {
  bool channels_last = false;
};

namespace detail {

/// The windows along one axis. Each covers at least one input.
struct PoolAxis {
  Index inputs, outputs, kernel, stride, padding;

  RETAPE_HOST_DEVICE Index start(Index output) const { return output * stride - padding; }
  RETAPE_HOST_DEVICE Index begin(Index output) const { return std::max<Index>(start(output), 0); }
  RETAPE_HOST_DEVICE Index end(Index output) const {
    return std::min(start(output) + kernel, inputs);
  }

  /// The windows that cover an input.
  RETAPE_HOST_DEVICE Index first_over(Index input) const {
    return input + padding < kernel ? 0 : (input + padding - kernel) / stride + 1;
  }
  RETAPE_HOST_DEVICE Index last_over(Index input) const {
    return std::min((input + padding) / stride, outputs - 1);
  }
};

PoolAxis pool_axis(std::string_view op, Index Size2d::* axis, Size2d input, Size2d kernel,
                   const MaxPool2dOptions& options);

struct PoolWindows {
  PoolAxis down, across;
  Index depth;

  /// The number of an input among those of its window.
  RETAPE_HOST_DEVICE std::int32_t tap(Index row, Index column, Index y, Index x) const {
    return static_cast<std::int32_t>((y - down.start(row)) * across.kernel + x -
                                     across.start(column));
  }
};

/// Of equals the first wins, and a NaN beats every number.
template <class T>
struct TakeMaxima : PoolWindows {
  const T* from;
  T* to;
  std::int32_t* winners;

  template <int n>
  RETAPE_HOST_DEVICE void run(Index line, Index column, Index inner) const {
    using C = Wide<T>;
    const Index plane = line / down.outputs;
    const Index row = line % down.outputs;
    std::array<C, n> best;
    std::array<std::int32_t, n> winner;
    for (int i = 0; i < n; ++i) {
      best[i] = -std::numeric_limits<C>::infinity();
      winner[i] = tap(row, column, down.begin(row), across.begin(column));
    }
    for (Index y = down.begin(row); y < down.end(row); ++y) {
      for (Index x = across.begin(column); x < across.end(column); ++x) {
        const T* source = from + ((plane * down.inputs + y) * across.inputs + x) * depth + inner;
        const std::int32_t here = tap(row, column, y, x);
        for (int i = 0; i < n; ++i) {
          const C value = convert<C>(source[i]);
          const bool is_missing = is_nan(value);
          const bool wins = (value > best[i]) | is_missing;
          winner[i] = pick(wins, here, winner[i]);
          best[i] = pick(wins, value, best[i]);
        }
      }
    }
    const Index first = (line * across.outputs + column) * depth + inner;
    for (int i = 0; i < n; ++i) to[first + i] = convert<T>(best[i]);
    for (int i = 0; i < n; ++i) winners[first + i] = winner[i];
  }
};

/// Each input collects the gradients of the windows that it has won.
template <class T>
struct RouteToMaxima : PoolWindows {
  const T* output_grad;
  const std::int32_t* winners;
  T* input_grad;

  template <int n>
  RETAPE_HOST_DEVICE void run(Index line, Index x, Index inner) const {
    using C = Wide<T>;
    const Index plane = line / down.inputs;
    const Index y = line % down.inputs;
    std::array<C, n> sums{};
    for (Index row = down.first_over(y); row <= down.last_over(y); ++row) {
      for (Index column = across.first_over(x); column <= across.last_over(x); ++column) {
        const Index at = ((plane * down.outputs + row) * across.outputs + column) * depth + inner;
        const std::int32_t here = tap(row, column, y, x);
        for (int i = 0; i < n; ++i) {
          sums[i] += pick(winners[at + i] == here, convert<C>(output_grad[at + i]), C{0});
        }
      }
    }
    T* target = input_grad + (line * across.inputs + x) * depth + inner;
    for (int i = 0; i < n; ++i) target[i] = convert<T>(sums[i]);
  }
};

/// The second output says where in each window the maximum was.
template <Floating T, DeviceTag Device>
struct MaxPoolOp {
  static constexpr std::string_view name = "max_pool2d";
  static constexpr bool rehearsable = true;
  ImageAxes axes;
  PoolWindows windows;

  std::tuple<Output<T>, Output<std::int32_t>> shape(InputShapes /*in*/) const {
    const Shape pooled = axes.resized({windows.down.outputs, windows.across.outputs});
    return {{pooled}, {pooled}};
  }
  Reads reads(Wanted /*wanted*/) const { return Reads{}.output(1); }

  void forward(const Forward<T, Device>& pass) const {
    Backend<Device>::each_cell(
        name, {axes.planes() * windows.down.outputs, windows.across.outputs, windows.depth},
        TakeMaxima<T>{windows, pass.input_data(0), pass.output(0),
                      pass.template output<std::int32_t>(1)});
  }
  void backward(const Backward<T, Device>& pass) const {
    Backend<Device>::each_cell(
        name, {axes.planes() * windows.down.inputs, windows.across.inputs, windows.depth},
        RouteToMaxima<T>{windows, pass.output_grad_data(0),
                         pass.template output_data<std::int32_t>(1), pass.input_grad(0)});
  }
};

void add_mean(const Taps::Add& add, Index begin, Index end, Index divisor);

}  // namespace detail

/// The largest value in each window of images [batch, channels, height, width].
template <FloatingTensor X>
TensorOf<X> max_pool2d(const X& x, Size2d kernel, const MaxPool2dOptions& options = {}) {
  using Op = detail::MaxPoolOp<ElementOf<X>, DeviceOf<X>>;
  const detail::ImageAxes axes(x.shape(), options.channels_last, Op::name);
  const auto along = [&](Index Size2d::* axis) {
    return detail::pool_axis(Op::name, axis, axes.size(), kernel, options);
  };
  return std::get<0>(
      apply_op(Op{axes, {along(&Size2d::height), along(&Size2d::width), axes.depth()}}, x));
}

/// The mean of each window of images [batch, channels, height, width].
template <FloatingTensor X>
TensorOf<X> avg_pool2d(const X& x, Size2d kernel, const AvgPool2dOptions& options = {}) {
  constexpr std::string_view op = "avg_pool2d";
  const detail::ImageAxes axes(x.shape(), options.channels_last, op);
  return detail::resample(op, x, axes, [&](Index Size2d::* axis) {
    const detail::PoolAxis windows = detail::pool_axis(
        op, axis, axes.size(), kernel, {options.stride, options.padding, options.ceil_mode});
    const auto of_output = [=](Index k, const detail::Taps::Add& add) {
      const Index padded = windows.inputs + windows.padding - windows.start(k);
      detail::add_mean(add, windows.begin(k), windows.end(k),
                       options.count_include_pad ? std::min(windows.kernel, padded)
                                                 : windows.end(k) - windows.begin(k));
    };
    return detail::Taps{windows.inputs, windows.outputs, of_output};
  });
}

/// Means over windows that are chosen to give a result of `size`.
template <FloatingTensor X>
TensorOf<X> adaptive_avg_pool2d(const X& x, Size2d size,
                                const AdaptivePool2dOptions& options = {}) {
  constexpr std::string_view op = "adaptive_avg_pool2d";
  const detail::ImageAxes axes(x.shape(), options.channels_last, op);
  detail::check_window_setting(op, "the size", size, 1);
  return detail::resample(op, x, axes, [&](Index Size2d::* axis) {
    const Index inputs = axes.size().*axis;
    const Index outputs = size.*axis;
    const auto of_output = [=](Index k, const detail::Taps::Add& add) {
      const Index begin = k * inputs / outputs;
      const Index end = detail::ceil_div((k + 1) * inputs, outputs);
      detail::add_mean(add, begin, end, end - begin);
    };
    return detail::Taps{inputs, outputs, of_output};
  });
}

}  // namespace retape

#ifndef RETAPE_COMPILED
#include "retape/ops/pooling.ipp"
#endif
